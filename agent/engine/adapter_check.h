#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "common/result.h"
#include "proto/adapters.pb.h"

namespace tandem::agent {

// For adapters from an annotation or from a peer.
inline Status CheckAdapters(const v1::AdapterSet& set) {
  constexpr int kMaxAdapters = 64;
  constexpr size_t kMaxTextBytes = 4096;
  if (set.adapters_size() > kMaxAdapters) {
    return Error{Code::kInvalidArgument, fmt::format("there are {} adapters, and the limit is {}",
                                                     set.adapters_size(), kMaxAdapters)};
  }
  for (const v1::Adapter& adapter : set.adapters()) {
    const std::filesystem::path path = adapter.path();
    if (path.is_absolute() || std::count(path.begin(), path.end(), "..") > 0 ||
        adapter.path().find('\0') != std::string::npos) {
      return Error{Code::kInvalidArgument, "an adapter's path leaves its folder"};
    }
    if (adapter.name().empty() || !std::isfinite(adapter.scale()) ||
        std::max(adapter.name().size(), adapter.path().size()) > kMaxTextBytes) {
      return Error{Code::kInvalidArgument, "an adapter's name, path or scale is unusable"};
    }
  }
  return {};
}

}  // namespace tandem::agent
