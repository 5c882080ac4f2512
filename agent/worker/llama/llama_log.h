#pragma once

#include <string>

namespace tandem::worker {

// Sends llama.cpp's errors and warnings to our log, and the rest to its debug level.
void CaptureLlamaLog();

// llama.cpp returns only null or a number on failure, and logs the reason. This gives the first
// error that it logged since the last call.
std::string TakeLlamaError();

}  // namespace tandem::worker
