#pragma once

#include <optional>

#include "common/clock.h"
#include "common/result.h"
#include "operator/api/scenes.h"
#include "operator/kube/client.h"
#include "operator/plan/status.h"
#include "operator/reconcile/caches.h"
#include "operator/reconcile/intent_cache.h"
#include "operator/reconcile/leader_poller.h"
#include "operator/reconcile/lost_pods.h"
#include "operator/reconcile/status_fitter.h"
#include "operator/reconcile/status_pacer.h"
#include "operator/reconcile/stuck_pods.h"
#include "operator/reconcile/writer.h"
#include "operator/render/render.h"
#include "operator/runtime/event_recorder.h"

namespace tandem::reconcile {

// Reads the caches, plans, and writes. Passes over different deployments may run at once.
class Reconciler {
 public:
  // How soon to make another pass, even if nothing changes.
  using Revisit = std::optional<Duration>;

  Reconciler(kube::Client& client, Caches& caches, LeaderPoller& leaders,
             runtime::EventRecorder& events, render::Options options,
             api::Scenes scenes = api::BuiltInScenes());

  // One pass. The caches must have synced.
  Result<Revisit> Reconcile(const kube::ObjectKey& key);

 private:
  Result<Revisit> Converge(const Deployment& deployment, const plan::Intent& intent,
                           plan::Observed observed);
  Result<Revisit> Refuse(const Deployment& deployment, const std::string& mistakes);
  WriteReport Perform(const Deployment& deployment, const plan::Plan& plan);
  // If it is too soon for that, says when to try again.
  Result<Revisit> Publish(const Deployment& deployment, plan::StatusPlan status);
  // In the log and as an event.
  void Announce(const Deployment& deployment, const plan::Announcement& announcement);

  kube::Client& client_;
  Caches& caches_;
  LeaderPoller& leaders_;
  runtime::EventRecorder& events_;
  IntentCache intents_;
  StuckPods stuck_pods_;
  LostPods lost_pods_;
  StatusFitter fitter_;
  StatusPacer pacer_;
};

}  // namespace tandem::reconcile
