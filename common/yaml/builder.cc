#include "common/yaml/builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/yaml/yaml.h"

namespace tandem::yaml {
namespace {

using nlohmann::json;

// As in kubectl, a merge replaces the keys written above it, and the first of a list wins.
void Merge(json sources, json& target) {
  if (!sources.is_array()) {
    sources = json::array({std::move(sources)});
  }
  std::reverse(sources.begin(), sources.end());
  for (const json& source : sources) {
    if (!source.is_object()) {
      throw Refusal("'<<' takes a mapping or a list of mappings");
    }
    target.update(source);
  }
}

}  // namespace

void Builder::Open(json empty_container, std::size_t anchor) {
  Charge(empty_container, open_.size());
  anchors_.erase(anchor);
  Container& container = open_.emplace_back();
  container.value = std::move(empty_container);
  container.anchor = anchor;
}

void Builder::Close() {
  Container container = std::move(open_.back());
  open_.pop_back();
  Place(std::move(container.value), container.anchor);
}

void Builder::AddScalar(json value, std::size_t anchor) {
  Charge(value, open_.size());
  Place(std::move(value), anchor);
}

void Builder::AddAlias(std::size_t anchor) {
  const auto found = anchors_.find(anchor);
  if (found == anchors_.end()) {
    throw Refusal("an alias is inside the value that it refers to");
  }
  Charge(found->second, open_.size());
  Place(found->second, 0);
}

void Builder::AddMergeMarker() {
  if (!ExpectsKey()) {
    AddScalar("<<");
    return;
  }
  open_.back().key = "<<";
  open_.back().key_is_merge = true;
}

bool Builder::ExpectsKey() const {
  return !open_.empty() && open_.back().value.is_object() && !open_.back().key;
}

// Counts a value before it is stored or copied.
void Builder::Charge(const json& value, std::size_t depth) {
  if (depth > kMaxDepth) {
    throw Refusal(fmt::format("nested more than {} levels deep", kMaxDepth));
  }
  if (++values_ > kMaxValues) {
    throw Refusal(fmt::format("more than {} values, with aliases expanded", kMaxValues));
  }
  if (value.is_string()) {
    bytes_ += value.get_ref<const std::string&>().size();
  } else if (value.is_structured()) {
    for (const auto& item : value.items()) {
      bytes_ += value.is_object() ? item.key().size() : 0;
      Charge(item.value(), depth + 1);
    }
  }
  if (bytes_ > kMaxExpandedBytes) {
    throw Refusal(
        fmt::format("more than {} MiB of text, with aliases expanded", kMaxExpandedBytes >> 20U));
  }
}

void Builder::Place(json value, std::size_t anchor) {
  if (anchor != 0) {
    Charge(value, 0);
    anchors_[anchor] = value;
  }
  if (open_.empty()) {
    if (!value.is_null()) {
      documents_.push_back(std::move(value));
    }
    return;
  }
  Container& parent = open_.back();
  if (parent.value.is_array()) {
    parent.value.push_back(std::move(value));
    return;
  }
  if (!parent.key) {
    PlaceKey(value);
    return;
  }
  if (parent.key_is_merge) {
    Merge(std::move(value), parent.value);
  } else {
    parent.value[*parent.key] = std::move(value);
  }
  parent.key.reset();
  parent.key_is_merge = false;
}

void Builder::PlaceKey(const json& key) {
  if (key.is_structured() || key.is_null()) {
    throw Refusal("a key must be text; quote it");
  }
  std::string name = key.is_string() ? key.get<std::string>() : key.dump();
  if (!open_.back().own_keys.insert(name).second) {
    throw Refusal(fmt::format("the key {} appears twice; remove one", json(name).dump()));
  }
  open_.back().key = std::move(name);
}

}  // namespace tandem::yaml
