#include "common/rpc/release.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.h"
#include "common/version.h"

namespace tandem::rpc {
namespace {

// Raise the first with each change to what the programs say to each other, and the second when they
// cease to understand an earlier one.
constexpr uint32_t kProtocol = 1;
constexpr uint32_t kOldestProtocol = 1;

// Assumed of a program that names no release.
constexpr uint32_t kFirstProtocol = 1;

constexpr size_t kMaxVersionBytes = 64;

v1::ProgramRelease MakeOwnRelease() {
  v1::ProgramRelease release;
  release.set_version(Version());
  release.set_protocol(kProtocol);
  release.set_oldest_protocol(kOldestProtocol);
  return release;
}

uint32_t NewestProtocol(const v1::ProgramRelease& release) {
  return std::max(release.protocol(), kFirstProtocol);
}

}  // namespace

const v1::ProgramRelease& OwnRelease() {
  static const v1::ProgramRelease kRelease = MakeOwnRelease();
  return kRelease;
}

std::string NameRelease(const v1::ProgramRelease& release) {
  if (release.protocol() == 0) {
    return fmt::format("an unnamed release (protocol {})", kFirstProtocol);
  }
  const std::string protocols =
      release.oldest_protocol() == release.protocol()
          ? fmt::format("protocol {}", release.protocol())
          : fmt::format("protocols {} to {}", release.oldest_protocol(), release.protocol());
  return fmt::format("release {} ({})", Abbreviate(release.version(), kMaxVersionBytes), protocols);
}

bool WorkTogether(const v1::ProgramRelease& one, const v1::ProgramRelease& other) {
  return NewestProtocol(one) >= other.oldest_protocol() &&
         NewestProtocol(other) >= one.oldest_protocol();
}

Status CheckReleases(const Party& one, const Party& other) {
  if (WorkTogether(one.release, other.release)) {
    return {};
  }
  return Error{Code::kFailedPrecondition,
               fmt::format("{} runs {} and cannot work with {}, which runs {}", one.name,
                           NameRelease(one.release), other.name, NameRelease(other.release))};
}

}  // namespace tandem::rpc
