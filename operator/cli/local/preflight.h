#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/result.h"
#include "operator/api/types.h"

// What `tandem up` can tell before a download that may take minutes.
namespace tandem::cli {

Status CheckRunsLocally(const api::Spec& spec);

// A sentence for each setting that has an effect only in a cluster.
std::vector<std::string> IgnoredSettings(const api::Spec& spec);

Status CheckPortIsFree(std::uint16_t port);

}  // namespace tandem::cli
