#pragma once

#include <string>
#include <string_view>

#include "common/result.h"

namespace tandem {

// Turns a text file, however it was saved, into UTF-8 with "\n" line ends and no byte-order mark.
// It reads UTF-8, and UTF-16 with or without a mark. Anything else is an error naming the line.
Result<std::string> DecodeText(std::string_view bytes);

// Moves the whole characters at the front of `bytes` into the result, each invalid run as U+FFFD.
// What stays in `bytes` is the start of a character that more bytes could complete.
std::string TakeWholeCharacters(std::string& bytes);

// `bytes` with each invalid or unfinished run replaced by U+FFFD.
std::string ToValidUtf8(std::string bytes);

// Writes control characters as \xNN, so that the text stays on one line and moves no cursor.
std::string EscapeControls(std::string_view text);

// Valid UTF-8 from the first `max_bytes` of `text`, followed by "..." if some was left out.
std::string Abbreviate(std::string_view text, size_t max_bytes);

}  // namespace tandem
