#pragma once

#include <array>
#include <chrono>
#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>

#include "operator/plan/action.h"
#include "operator/plan/observed.h"
#include "operator/render/render.h"

// When the operator's own Secrets are made and renewed. What goes into them is not planned.
namespace tandem::plan {

// Each renewal rolls MindIE's instances, so it should be rare.
inline constexpr std::chrono::days kRenewalPeriod{90};

// Users may set this one to an earlier time, or remove it.
inline constexpr const char* kRenewAtAnnotation = "serving.tandem.dev/renew-at";

// The keys of its data that are the operator's. It leaves any others alone.
inline constexpr std::array kIssuedFiles = {"ca.crt",       "ca.key",      "tls.crt",
                                            "tls.key",      "next-ca.crt", "next-ca.key",
                                            "next-tls.crt", "next-tls.key"};

// Notes a digest of those on it, by which a change from another hand shows.
void Seal(nlohmann::json& secret);

ObservedSecret ObserveSecret(const nlohmann::json& secret);

// A Secret that the spec no longer needs is kept and renewed too: old pods may still mount it.
void PlanCertificates(const render::Rendering& rendering, const Observed& observed,
                      kube::WallTime now, Plan& plan);

// The template hashes of the leaders whose servers hold certificates that have since been renewed.
std::set<std::string> StaleTemplates(const Observed& observed);

}  // namespace tandem::plan
