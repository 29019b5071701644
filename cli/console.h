#pragma once

// The command's calls to the operating system. console_posix.cc and console_windows.cc each implement all of it.

#include <functional>
#include <string>
#include <vector>

namespace octile::cli::console {

enum class Stream { out, error };

/// Makes the terminal take UTF-8, and failed writes return errors rather than end the process. Keeps
/// large buffers off the heap.
void prepare();

/// The words after the program's name, in UTF-8.
std::vector<std::string> arguments(int argc, char** argv);

/// The columns of the terminal behind the stream, or 0 if there is none that can redraw a line.
int terminal_width(Stream stream);

/// Calls `handler` on another thread for each Ctrl-C or request to terminate, until the process ends.
void on_interrupt(std::function<void()> handler);

/// Ends the process at once, whatever its other threads are doing, and undoes what `prepare` did to the terminal.
[[noreturn]] void end_process(int exit_code);

}  // namespace octile::cli::console
