#pragma once

#if defined(_WIN32) && defined(OCTILE_BUILDING)
#define OCTILE_API __declspec(dllexport)
#elif defined(_WIN32)
#define OCTILE_API
#else
#define OCTILE_API __attribute__((visibility("default")))
#endif
