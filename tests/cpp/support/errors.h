#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "octile/error.h"

namespace octile {

/// The message of the error that `action` throws. Fails the test if there is none, or one of another kind.
template <typename Action>
std::string error_of(Action action, ErrorKind kind = ErrorKind::input) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return "";
}

}  // namespace octile
