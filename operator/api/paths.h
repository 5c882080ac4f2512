#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "operator/api/fields.h"

// Paths on nodes and in pods. They are judged by their text, since no such file is at hand.
namespace tandem::api {

// Text that ends up in a command line or a log, and so must be one line. Empty if it is absent.
std::string ReadLine(Fields& fields, std::string_view key, std::size_t max_length);

bool ClimbsOut(const std::filesystem::path& path);

// Without ".", doubled slashes or a final slash.
std::string Normalized(const std::filesystem::path& path);

// Whether `path` is `folder` or lies under it, by whole names: /w2 is not within /w.
bool IsWithin(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace tandem::api
