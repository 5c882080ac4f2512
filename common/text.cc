#include "common/text.h"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <cstdint>

namespace tandem {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

struct Character {
  enum class Kind { kValid, kInvalid, kUnfinished };
  Kind kind;
  size_t size;
};

// Follows the table of well-formed sequences in the Unicode standard, section 3.9. An invalid run
// is the longest prefix of a well-formed sequence, or else one byte.
Character FirstCharacter(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) {
    return {Character::Kind::kValid, 1};
  }
  if (lead < 0xC2 || lead > 0xF4) {
    return {Character::Kind::kInvalid, 1};
  }
  const size_t size = lead < 0xE0 ? 2 : (lead < 0xF0 ? 3 : 4);
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  uint8_t lowest = lead == 0xE0 ? 0xA0 : (lead == 0xF0 ? 0x90 : 0x80);
  uint8_t highest = lead == 0xED ? 0x9F : (lead == 0xF4 ? 0x8F : 0xBF);
  for (size_t index = 1; index < size; ++index) {
    if (index == bytes.size()) {
      return {Character::Kind::kUnfinished, index};
    }
    const auto next = static_cast<uint8_t>(bytes[index]);
    if (next < lowest || next > highest) {
      return {Character::Kind::kInvalid, index};
    }
    lowest = 0x80;
    highest = 0xBF;
  }
  return {Character::Kind::kValid, size};
}

// iconv's name for the encoding if it is UTF-16, else null. With no mark, the files that we read
// start with an ASCII character, whose other byte is zero.
const char* Utf16Encoding(std::string_view bytes) {
  if (bytes.size() < 2) {
    return nullptr;
  }
  if (bytes.starts_with("\xFF\xFE") || (bytes[0] != '\0' && bytes[1] == '\0')) {
    return "UTF-16LE";
  }
  if (bytes.starts_with("\xFE\xFF") || (bytes[0] == '\0' && bytes[1] != '\0')) {
    return "UTF-16BE";
  }
  return nullptr;
}

Result<std::string> ConvertUtf16(std::string bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return ErrnoError("cannot read UTF-16 on this system; save the file as UTF-8");
  }
  std::string text(bytes.size() * 2, '\0');
  char* input = bytes.data();
  size_t input_left = bytes.size();
  char* output = text.data();
  size_t output_left = text.size();
  iconv(converter, &input, &input_left, &output, &output_left);
  iconv_close(converter);
  text.resize(text.size() - output_left);
  if (input_left > 0) {
    return Error{Code::kInvalidArgument,
                 fmt::format("line {} is not valid {}; save the file as UTF-8",
                             std::ranges::count(text, '\n') + 1, encoding)};
  }
  return text;
}

// A lone line gets no number, since the caller may have cut it from a file.
Error NotUtf8(std::string_view good, std::string_view rest) {
  const auto earlier_lines = std::ranges::count(good, '\n');
  const bool is_lone = earlier_lines == 0 && rest.find_first_of("\r\n") == std::string_view::npos;
  return {Code::kInvalidArgument,
          fmt::format("{} is not UTF-8 text (byte 0x{:02x}); save the file as UTF-8",
                      is_lone ? "it" : fmt::format("line {}", earlier_lines + 1),
                      static_cast<uint8_t>(rest[0]))};
}

Result<std::string> CleanUtf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  // Windows' `copy a+b` ends a file with a Ctrl-Z.
  if (bytes.ends_with('\x1a')) {
    bytes.remove_suffix(1);
  }
  while (!bytes.empty()) {
    // Files that were joined have one wherever a part begins.
    if (bytes.starts_with(kByteOrderMark) && (text.empty() || text.back() == '\n')) {
      bytes.remove_prefix(kByteOrderMark.size());
      continue;
    }
    const Character character = FirstCharacter(bytes);
    if (character.kind != Character::Kind::kValid || bytes[0] == '\0') {
      return NotUtf8(text, bytes);
    }
    if (bytes[0] != '\r') {
      text.append(bytes.substr(0, character.size));
    } else if (!bytes.starts_with("\r\n")) {
      text.push_back('\n');
    }
    bytes.remove_prefix(character.size);
  }
  return text;
}

}  // namespace

Result<std::string> DecodeText(std::string_view bytes) {
  const char* encoding = Utf16Encoding(bytes);
  if (encoding == nullptr) {
    return CleanUtf8(bytes);
  }
  TANDEM_ASSIGN_OR_RETURN(const std::string text, ConvertUtf16(std::string(bytes), encoding));
  return CleanUtf8(text);
}

std::string TakeWholeCharacters(std::string& bytes) {
  std::string text;
  std::string_view rest = bytes;
  while (!rest.empty()) {
    const Character character = FirstCharacter(rest);
    if (character.kind == Character::Kind::kUnfinished) {
      break;
    }
    const bool valid = character.kind == Character::Kind::kValid;
    text.append(valid ? rest.substr(0, character.size) : kReplacement);
    rest.remove_prefix(character.size);
  }
  bytes.erase(0, bytes.size() - rest.size());
  return text;
}

std::string ToValidUtf8(std::string bytes) {
  std::string text = TakeWholeCharacters(bytes);
  if (!bytes.empty()) {
    text.append(kReplacement);
  }
  return text;
}

std::string EscapeControls(std::string_view text) {
  std::string escaped;
  escaped.reserve(text.size());
  for (const char character : text) {
    const auto byte = static_cast<uint8_t>(character);
    if (byte < 0x20 || byte == 0x7F) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped += character;
    }
  }
  return escaped;
}

std::string Abbreviate(std::string_view text, size_t max_bytes) {
  std::string kept(text.substr(0, max_bytes));
  return text.size() <= max_bytes ? ToValidUtf8(kept) : TakeWholeCharacters(kept) + "...";
}

}  // namespace tandem
