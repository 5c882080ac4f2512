#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tandem {

// "line 2, column 7" for a byte of UTF-8 text, in characters from 1. A lone line gets no number,
// since the caller may have cut it from a file.
std::string PlaceIn(std::string_view text, size_t offset);

// Rewords nlohmann/json's `complaint` about `text`, made when it had read `bytes_read` bytes: the
// place, the cause and, if it can tell, the fix. It quotes no string, which may be a secret.
std::string DescribeJsonMistake(std::string_view text, size_t bytes_read,
                                std::string_view complaint);

}  // namespace tandem
