#include "operator/plan/certificates.h"

#include "common/hash.h"
#include "operator/kube/fields.h"
#include "operator/plan/drift.h"
#include "operator/plan/review.h"
#include "operator/render/labels.h"

namespace tandem::plan {
namespace {

using nlohmann::json;

constexpr const char* kDigestAnnotation = "serving.tandem.dev/digest";

std::string DigestOf(const json& secret) {
  std::string files;
  for (const char* name : kIssuedFiles) {
    files += kube::TextAt(secret, {"data", name}) + "\n";
  }
  return Sha256Hex(files);
}

json WithNextRenewal(json secret, kube::WallTime now) {
  secret["metadata"]["annotations"][kRenewAtAnnotation] = kube::FormatTime(now + kRenewalPeriod);
  return secret;
}

}  // namespace

void Seal(json& secret) {
  secret["metadata"]["annotations"][kDigestAnnotation] = DigestOf(secret);
}

ObservedSecret ObserveSecret(const json& secret) {
  ObservedSecret observed = {kube::MetaOf(secret), LabelsOf(secret)};
  const json& annotations = kube::At(secret, {"metadata", "annotations"});
  if (kube::TextAt(annotations, {kDigestAnnotation}) == DigestOf(secret)) {
    observed.renew_at = kube::ParseTime(kube::TextAt(annotations, {kRenewAtAnnotation}));
  }
  return observed;
}

void PlanCertificates(const render::Rendering& rendering, const Observed& observed,
                      kube::WallTime now, Plan& plan) {
  const json& rendered = rendering.issued_secret;
  const ObservedSecret* own =
      rendered.is_null() ? nullptr : FindCounterpart(observed.secrets, rendered);
  if (!rendered.is_null() && own == nullptr) {
    plan.Create(kube::kSecrets, WithNextRenewal(rendered, now));
  }
  for (const ObservedSecret& secret : observed.secrets) {
    const bool is_due = !secret.renew_at || HasCome(*secret.renew_at, now, plan.review_at);
    if (is_due && !secret.meta.deleting) {
      plan.actions.push_back({Verb::kRenew, kube::kSecrets, secret.meta, WithNextRenewal({}, now)});
    } else if (&secret == own) {
      plan.Mend(kube::kSecrets, secret.meta, LabelPatch(rendered, secret.labels));
    }
  }
}

std::set<std::string> StaleTemplates(const Observed& observed) {
  std::set<std::string> hashes;
  for (const ObservedPod& pod : observed.pods) {
    if (pod.live() && pod.report && pod.report->has_stale_certificates) {
      hashes.emplace(pod.Label(render::kTemplateHashLabel));
    }
  }
  return hashes;
}

}  // namespace tandem::plan
