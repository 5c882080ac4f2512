#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>

#include "router/openai/api_error.h"

namespace tandem::router {

// Reads the fields of one JSON object. A null counts as absent. A wrong value reads as absent too,
// and the first such mistake is kept in `error`, so that callers need not check after each field.
class Fields {
 public:
  // `path` is empty for the body, else like "messages[2]". The arguments must outlive this.
  Fields(const nlohmann::json& object, std::string path, std::optional<ApiError>& error);

  // A reader for an object inside this one.
  [[nodiscard]] Fields Nested(const nlohmann::json& object, const std::string& name) const;

  const nlohmann::json* Find(const std::string& name);
  std::optional<std::string> String(const std::string& name);
  std::string RequiredString(const std::string& name);
  std::optional<bool> Boolean(const std::string& name);
  std::optional<double> Number(const std::string& name, double lowest, double highest);
  std::optional<int64_t> Integer(const std::string& name, int64_t lowest, int64_t highest);

  // For an option that we lack: accepts only the values, as a JSON array, that ask for nothing.
  void AllowOnly(const std::string& name, const char* neutral_values);

  // Refuses any field that has not been asked for: ignoring it could silently change the answer.
  void RefuseUnknown();

  // Records "'<path>.<name>' <complaint>".
  void Refuse(const std::string& name, const std::string& complaint,
              const std::string& code = "invalid_value");

 private:
  [[nodiscard]] std::string PathOf(const std::string& name) const;

  const nlohmann::json& object_;
  std::string path_;
  std::optional<ApiError>& error_;
  std::set<std::string> known_;
};

}  // namespace tandem::router
