#include "agent/health/health.h"

namespace tandem::agent {

const char* NameOf(RankState state) {
  switch (state) {
    case RankState::kStopped:
      return "Stopped";
    case RankState::kLoading:
      return "Loading";
    case RankState::kReady:
      return "Ready";
    case RankState::kFailed:
      break;
  }
  return "Failed";
}

const char* ReasonOf(v1::Fault::Cause cause) {
  switch (cause) {
    case v1::Fault::CAUSE_DEVICE:
      return "DeviceError";
    case v1::Fault::CAUSE_EXITED:
      return "Exited";
    case v1::Fault::CAUSE_SIGNAL:
      return "Killed";
    case v1::Fault::CAUSE_FROZEN:
      return "Frozen";
    case v1::Fault::CAUSE_STUCK:
      return "Stuck";
    case v1::Fault::CAUSE_UNREACHABLE:
      return "Unreachable";
    case v1::Fault::CAUSE_PROTOCOL:
      return "ProtocolError";
    case v1::Fault::CAUSE_POD_LOST:
      return "PodLost";
    case v1::Fault::CAUSE_START:
      return "StartFailed";
    default:
      return "Reported";
  }
}

}  // namespace tandem::agent
