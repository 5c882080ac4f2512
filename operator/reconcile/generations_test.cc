#include "operator/reconcile/generations.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "common/tls/identity.h"
#include "operator/kube/base64.h"
#include "operator/plan/certificates.h"

namespace tandem::reconcile {
namespace {

using nlohmann::json;
using plan::kRenewalPeriod;

json Renewed(json secret, tls::Date now) {
  secret["metadata"] = {{"namespace", "space"},
                        {"ownerReferences", {{{"name", "chat"}, {"controller", true}}}}};
  secret["data"] = *NextGeneration(secret, now);
  return secret;
}

std::string FileOf(const json& secret, const char* name) {
  return *kube::DecodeBase64(secret.at("data").at(name).get<std::string>());
}

// Whether a pod that has `truster` takes a peer that has `peer`.
bool Trusts(const json& truster, const json& peer, tls::Date now) {
  const tls::SecretFiles files = {{"ca.crt", FileOf(truster, "ca.crt")},
                                  {"tls.crt", FileOf(peer, "tls.crt")},
                                  {"tls.key", FileOf(peer, "tls.key")}};
  return tls::Identity::ReadForPeers(files, now).ok();
}

TEST(GenerationsTest, PodsOneRenewalApartTrustEachOtherAndNoOthers) {
  tls::Date now = tls::Today();
  std::vector<json> secrets = {Renewed({}, now)};
  for (size_t last = 1; last < 5; ++last) {
    now += kRenewalPeriod;
    secrets.push_back(Renewed(secrets.back(), now));
    EXPECT_NE(FileOf(secrets[last], "tls.key"), FileOf(secrets[last - 1], "tls.key"));
    const tls::Date much_later = now + kRenewalPeriod - std::chrono::days(1);
    EXPECT_TRUE(Trusts(secrets[last], secrets[last - 1], much_later));
    EXPECT_TRUE(Trusts(secrets[last - 1], secrets[last], much_later));
    EXPECT_EQ(tls::ParseCertificates(FileOf(secrets[last], "ca.crt"))->size(), 3);
  }
  const json first = Renewed({}, now);
  EXPECT_FALSE(Trusts(Renewed(Renewed(first, now), now), first, now));
  EXPECT_FALSE(first["data"].contains("ca.key"));
}

TEST(GenerationsTest, AnyOneDamagedFileIsMended) {
  const tls::Date now = tls::Today();
  const json sound = Renewed({}, now);
  for (const auto& file : sound["data"].items()) {
    json damaged = sound;
    damaged["data"][file.key()] = kube::EncodeBase64("oops");
    const json mended = Renewed(damaged, now);
    EXPECT_TRUE(Trusts(mended, mended, now)) << file.key();
    EXPECT_EQ(Trusts(sound, mended, now), !file.key().starts_with("next-")) << file.key();
  }
}

TEST(GenerationsTest, AfterALongAbsenceNoCertificateNearItsEndTakesOver) {
  const tls::Date late = tls::Today() + 3 * kRenewalPeriod - std::chrono::days(1);
  const json renewed = Renewed(Renewed({}, tls::Today()), late);
  EXPECT_TRUE(Trusts(renewed, renewed, late + kRenewalPeriod));
}

}  // namespace
}  // namespace tandem::reconcile
