#pragma once

#include <cstddef>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

namespace tandem::yaml {

// Thrown to stop a parser from inside its callbacks. It never leaves this folder.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Builds documents from a parser's events, within the limits of yaml.h. Inside a mapping, values
// alternate between key and value. Anchor 0 means none.
class Builder {
 public:
  void Open(nlohmann::json empty_container, std::size_t anchor = 0);
  void Close();
  void AddScalar(nlohmann::json value, std::size_t anchor = 0);
  void AddAlias(std::size_t anchor);
  // An unquoted `<<`, which is special only as a key.
  void AddMergeMarker();

  std::vector<nlohmann::json> TakeDocuments() { return std::move(documents_); }

 private:
  struct Container {
    nlohmann::json value;
    std::size_t anchor = 0;
    // The key that waits for its value.
    std::optional<std::string> key;
    bool key_is_merge = false;
    // Keys that were written out, as opposed to merged in.
    std::set<std::string> own_keys;
  };

  bool ExpectsKey() const;
  void Charge(const nlohmann::json& value, std::size_t depth);
  void Place(nlohmann::json value, std::size_t anchor);
  void PlaceKey(const nlohmann::json& key);

  std::vector<Container> open_;
  std::map<std::size_t, nlohmann::json> anchors_;
  std::vector<nlohmann::json> documents_;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace tandem::yaml
