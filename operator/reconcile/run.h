#pragma once

#include <stop_token>

#include "common/host_port.h"
#include "common/result.h"
#include "operator/api/scenes.h"
#include "operator/kube/config.h"
#include "operator/render/render.h"

namespace tandem::reconcile {

struct Options {
  kube::ConfigSources cluster;
  render::Options render;
  api::Scenes scenes;
  HostPort probe_address;
};

// Runs the operator until `stop`. Only starting can fail: an API server that is away is waited for.
Status Run(const Options& options, const std::stop_token& stop);

}  // namespace tandem::reconcile
