#pragma once

#include <string>
#include <string_view>

#include "common/result.h"
#include "proto/release.pb.h"

namespace tandem::rpc {

const v1::ProgramRelease& OwnRelease();

// Such as "release 1.2.0 (protocol 3)".
std::string NameRelease(const v1::ProgramRelease& release);

// The order does not matter, so both ends of a connection come to the same verdict.
bool WorkTogether(const v1::ProgramRelease& one, const v1::ProgramRelease& other);

struct Party {
  std::string_view name;
  const v1::ProgramRelease& release;
};

// kFailedPrecondition, naming both releases, unless they work together.
Status CheckReleases(const Party& one, const Party& other);

}  // namespace tandem::rpc
