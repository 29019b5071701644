#pragma once

#include <stop_token>

namespace octile::cli {

/// From now on Ctrl-C fires the token. If the work has not ended within a second, or on a second Ctrl-C, the process
/// exits with 130.
std::stop_token stop_on_interrupt(bool json);

/// Lifts the one-second limit, so that files being written are either completed or removed.
void wait_for_work_on_interrupt();

}  // namespace octile::cli
