#include "operator/api/mindie_shape.h"

#include <fmt/core.h>

#include <optional>
#include <vector>

#include "operator/api/fields.h"
#include "operator/api/mindie_settings.h"
#include "operator/api/names.h"

namespace tandem::api::mindie {
namespace {

using nlohmann::json;

std::string_view KindOf(const json& value) {
  if (value.is_structured()) {
    return value.is_array() ? "a list" : "a mapping";
  }
  if (value.is_boolean()) {
    return "true or false";
  }
  return value.is_number() ? "a number" : "text";
}

class ShapeCheck {
 public:
  ShapeCheck(const json& known, const std::string& prefix, FieldErrors& errors, FieldErrors& notes)
      : known_(known), prefix_(prefix), errors_(errors), notes_(notes) {}

  json KeepEntries(const json& mapping, const json& sample, const Place& parent) {
    json kept = json::object();
    for (const auto& item : mapping.items()) {
      const Place place = parent / item.key();
      if (const std::string_view decider = DecidedBy(place); !decider.empty()) {
        Fail(place, fmt::format("is decided by {}; remove it", decider));
      } else if (!sample.contains(item.key())) {
        if (MayBeNew(sample, place)) {
          kept[item.key()] = item.value();
        }
      } else if (auto value = Keep(item.value(), sample.at(item.key()), place)) {
        kept[item.key()] = *value;
      }
    }
    return kept;
  }

 private:
  std::optional<json> Keep(const json& value, const json& sample, const Place& place) {
    if (place == Deploy("ModelConfig")) {
      if (value.is_array() && value.size() == 1 && value.front().is_object()) {
        const json& entry = sample.is_array() && !sample.empty() ? sample.front() : sample;
        return json::array({KeepEntries(value.front(), entry, place / 0)});
      }
      Fail(place, "must be a list of one mapping; start its first line with \"- \"");
      return std::nullopt;
    }
    // Releases differ on whether this is a boolean or a number.
    if (KindOf(value) != KindOf(sample) && place != Deploy("truncation")) {
      Fail(place, fmt::format("must be {}, not {}", KindOf(sample), Show(value)));
      return std::nullopt;
    }
    return value.is_object() ? KeepEntries(value, sample, place) : value;
  }

  bool MayBeNew(const json& sample, const Place& place) {
    if (known_leaves_.empty()) {
      known_leaves_ = Leaves(known_);
    }
    for (const Place& leaf : known_leaves_) {
      // The setting itself, or a section that holds it.
      for (Place known = leaf; !known.empty(); known.pop_back()) {
        if (known.back() == place.back()) {
          Fail(place, fmt::format("unknown field; did you mean {}?", Dotted(known)));
          return false;
        }
      }
    }
    std::vector<std::string_view> siblings;
    for (auto entry = sample.begin(); sample.is_object() && entry != sample.end(); ++entry) {
      siblings.emplace_back(entry.key());
    }
    if (Closest(place.back(), siblings)) {
      Fail(place, "unknown field; " + Suggest(place.back(), siblings));
      return false;
    }
    notes_.push_back(
        {prefix_ + Dotted(place), "is unknown to Tandem, and goes to MindIE unchecked"});
    return true;
  }

  void Fail(const Place& place, const std::string& message) {
    errors_.push_back({prefix_ + Dotted(place), message});
  }

  const json& known_;
  // Listed on first use, since most specs have no unknown setting.
  std::vector<Place> known_leaves_;
  const std::string& prefix_;
  FieldErrors& errors_;
  FieldErrors& notes_;
};

}  // namespace

json KeepWellFormed(const json& settings, const json& known, const std::string& prefix,
                    FieldErrors& errors, FieldErrors& notes) {
  return ShapeCheck(known, prefix, errors, notes).KeepEntries(settings, known, Place());
}

}  // namespace tandem::api::mindie
