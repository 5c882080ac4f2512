#pragma once

#include <cstddef>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "operator/api/field_error.h"

namespace tandem::api {

struct Range {
  int min = 0;
  int max = 0;
};

// A value for a message, such as `the text "a"` or `a list`.
std::string Show(const nlohmann::json& value);

// Reads the fields of one JSON object, and collects mistakes instead of stopping at the first.
// A field that is absent, null or wrong reads as nothing. Keys must outlive the reader, as must the
// object and the errors.
class Fields {
 public:
  Fields(const nlohmann::json& value, std::string path, FieldErrors& errors);

  std::optional<std::string> Text(std::string_view key, std::size_t max_length);
  std::optional<std::string> Choice(std::string_view key,
                                    const std::vector<std::string_view>& choices);
  std::optional<int> Integer(std::string_view key, Range range);
  std::optional<double> Number(std::string_view key, Range range);
  std::optional<bool> Boolean(std::string_view key);
  Fields Object(std::string_view key);
  std::vector<Fields> Objects(std::string_view key, std::size_t max_items);
  std::map<std::string, std::string> TextMap(std::string_view key, std::size_t max_length);
  // A list of texts, and a list of whole numbers.
  std::vector<std::string> Texts(std::string_view key, std::size_t max_length);
  std::vector<int> Integers(std::string_view key, Range range);
  void Ignore(std::string_view key);

  bool Has(std::string_view key) const;
  // Reports an absent field, with `fix` as the advice.
  void Require(std::string_view key, std::string_view fix);
  void Fail(std::string_view key, std::string message);
  // Reports every field that nothing has asked for, so call it last.
  void RefuseUnknown();
  // For objects that Kubernetes may add fields to: reports only near misses of `names`.
  void RefuseMisspelt(const std::vector<std::string_view>& names);

  // The name of a field in errors.
  std::string PathOf(std::string_view key) const;

  // The whole object, or an empty one.
  const nlohmann::json& Json() const { return *object_; }

 private:
  const nlohmann::json* Find(std::string_view key);
  const nlohmann::json& FindShortList(std::string_view key);
  std::optional<int> CheckInteger(std::string_view key, const nlohmann::json& value, Range range);
  std::optional<std::string> CheckText(const std::string& path, const nlohmann::json& value,
                                       std::size_t max_length);

  const nlohmann::json* object_;
  // If so, that has been reported, and the fields it lacks are not.
  bool wrong_type_;
  std::string path_;
  FieldErrors* errors_;
  std::vector<std::string_view> known_;
};

}  // namespace tandem::api
