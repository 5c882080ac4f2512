#include "operator/api/overlay.h"

namespace tandem::api {
namespace {

using nlohmann::json;

bool HoldsOneMapping(const json& value) {
  return value.is_array() && value.size() == 1 && value.front().is_object();
}

}  // namespace

void Overlay(json& base, const json& patch) {
  if (!patch.is_object()) {
    base = patch;
    return;
  }
  if (!base.is_object()) {
    base = json::object();
  }
  for (const auto& item : patch.items()) {
    if (item.value().is_null()) {
      base.erase(item.key());
      continue;
    }
    json& target = base[item.key()];
    if (item.key() == "ModelConfig" && HoldsOneMapping(target) && HoldsOneMapping(item.value())) {
      Overlay(target.front(), item.value().front());
    } else {
      Overlay(target, item.value());
    }
  }
}

void RemoveNulled(json& base, const json& patch) {
  if (!base.is_object() || !patch.is_object()) {
    return;
  }
  for (const auto& item : patch.items()) {
    if (item.value().is_null()) {
      base.erase(item.key());
    } else if (base.contains(item.key())) {
      RemoveNulled(base[item.key()], item.value());
    }
  }
}

void Put(json& base, const json::json_pointer& place, const json& value) {
  if (value.is_null() && !base.contains(place)) {
    return;
  }
  json patch;
  patch[place] = value;
  Overlay(base, patch);
}

const json& ValueAt(const json& base, const json::json_pointer& place) {
  static const json kNull;
  return base.contains(place) ? base.at(place) : kNull;
}

json WithoutNulls(const json& value) {
  if (!value.is_structured()) {
    return value;
  }
  json kept(value.type());
  for (const auto& item : value.items()) {
    if (value.is_array()) {
      kept.push_back(WithoutNulls(item.value()));
    } else if (!item.value().is_null()) {
      kept[item.key()] = WithoutNulls(item.value());
    }
  }
  return kept;
}

}  // namespace tandem::api
