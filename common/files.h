#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "common/clock.h"
#include "common/result.h"

namespace tandem {

// The file's bytes; kOutOfRange if it has more than `max_bytes`. Pipes work too.
Result<std::string> ReadFile(const std::string& path, size_t max_bytes);

// As ReadFile, for an open descriptor. `name` appears in errors.
Result<std::string> ReadToEnd(int fd, std::string_view name, size_t max_bytes);

// Readers see the old content or the new, never a part.
Status WriteFileAtomically(const std::string& path, std::string_view content);

// Text that changes when the file is replaced or written to. Empty unless it is a regular file.
std::string FileStamp(const std::string& path);

// Whether one of the poll(2) `events`, or a hang-up, came before the deadline.
bool WaitForFd(int fd, short events, TimePoint deadline);

// The program called `name` in this program's own folder, or just `name`, for a PATH search.
std::string SiblingProgram(const std::string& name);

}  // namespace tandem
