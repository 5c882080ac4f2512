#pragma once

#include <stop_token>
#include <string>

#include "common/host_port.h"
#include "common/result.h"
#include "operator/api/scenes.h"
#include "operator/kube/config.h"
#include "operator/kube/object.h"
#include "operator/render/render.h"

namespace tandem::reconcile {

struct Options {
  kube::ConfigSources cluster;
  render::Options render;
  api::Scenes scenes;
  HostPort probe_address;
  // The only namespace to work in. Empty for all.
  std::string namespace_name;
  // Leaves the device plugin's ConfigMaps, in kube-system, unwatched.
  bool ignores_chip_faults = false;
  // The Lease to win before working. With no name there is no election; with no namespace it is
  // in that of the credentials.
  kube::ObjectKey lease;
  int lease_seconds = 15;
};

// Runs the operator until `stop`. It fails if it cannot start, or loses its Lease. Without one, an
// API server that is away is waited for.
Status Run(const Options& options, const std::stop_token& stop);

}  // namespace tandem::reconcile
