#include "common/tls/identity.h"

#include <gmock/gmock.h>
#include <openssl/x509v3.h>

#include "common/tls/issuer.h"

namespace tandem::tls {
namespace {

using std::chrono::days;
using testing::ElementsAre;
using testing::HasSubstr;

SecretFiles Issued(const std::string& name = "a.example") {
  return *Issue({.name = name, .now = Today(), .expiry = Today() + days(10)});
}

std::string RefusalOf(const SecretFiles& files, Date now = Today()) {
  const Result<Identity> identity = Identity::ReadForPeers(files, now);
  return identity.ok() ? "" : identity.error().message;
}

SecretFiles With(SecretFiles files, const char* name, std::string content) {
  files[name] = std::move(content);
  return files;
}

TEST(IdentityTest, WhatIsIssuedServesPeersFromAnHourBeforeUntilItsExpiry) {
  const Date now = Today();
  const SecretFiles files = *Issue({.name = "a.example", .now = now, .expiry = now + days(10)});
  const Identity identity = *Identity::ReadForPeers(files, now);
  EXPECT_THAT(identity.names, ElementsAre("a.example"));
  EXPECT_EQ(identity.expiry, now + days(10));
  EXPECT_EQ(RefusalOf(files, now - std::chrono::minutes(59)), "");
  EXPECT_THAT(RefusalOf(files, now - days(1)), HasSubstr("tls.crt is not valid before 2"));
  EXPECT_THAT(RefusalOf(files, now + days(10)), HasSubstr("tls.crt expired at 2"));
}

TEST(IdentityTest, EachBrokenFileIsNamed) {
  const SecretFiles files = Issued();
  const SecretFiles other = Issued();
  const std::string& certificate = files.at(kCertificateFile);
  EXPECT_EQ(RefusalOf({}), "tls.crt is missing");
  EXPECT_EQ(RefusalOf(With(files, kKeyFile, "")), "tls.key: has no private key in PEM form");
  EXPECT_EQ(RefusalOf(With(files, kCertificateFile, certificate + certificate.substr(0, 200))),
            "tls.crt: certificate 2 is damaged");
  EXPECT_EQ(RefusalOf(With(files, kRevocationsFile, "none")),
            "ca.crl: has no revocation list in PEM form");
  EXPECT_THAT(RefusalOf(With(files, kKeyFile, other.at(kKeyFile))), HasSubstr("is not the key"));
  EXPECT_THAT(RefusalOf(With(files, kAuthoritiesFile, other.at(kAuthoritiesFile))),
              HasSubstr("does not lead to a root in ca.crt"));
}

TEST(IdentityTest, FilesSavedOnWindowsReadAsCleanOnes) {
  const SecretFiles clean = Issued();
  SecretFiles saved;
  for (const auto& [name, text] : clean) {
    std::string& bytes = saved[name] = "\xFF\xFE";
    for (const char letter : "Bag Attributes\n" + text) {
      bytes += letter == '\n' ? std::string("\r\0\n\0", 4) : std::string{letter, '\0'};
    }
  }
  const Identity identity = *Identity::ReadForPeers(saved, Today());
  EXPECT_EQ(identity.chain, clean.at(kCertificateFile));
  EXPECT_EQ(identity.key, clean.at(kKeyFile));
}

TEST(IdentityTest, AServerNeedsNoAuthorityAndMayExpireInTheYear9999) {
  const Date never = std::chrono::sys_days(std::chrono::year(9999) / 1 / 1);
  SecretFiles files = *Issue({.name = "a.example", .now = Today(), .expiry = never});
  files.erase(kAuthoritiesFile);
  EXPECT_EQ(Identity::ReadForServer(files, Today())->expiry, never);
}

TEST(IdentityTest, APeerNeedsOneOfOurNames) {
  const Identity own = *Identity::ReadForPeers(Issued(), Today());
  EXPECT_TRUE(own.AdmitPeer(Issued().at(kCertificateFile)).ok());
  EXPECT_FALSE(own.AdmitPeer(Issued("b.example").at(kCertificateFile)).ok());
  EXPECT_FALSE(own.AdmitPeer("").ok());
}

TEST(IdentityTest, ACertificateForAnAddressFitsTheSameKeyAndAuthority) {
  SecretFiles files = Issued();
  files[kAuthoritiesFile] = Issued().at(kAuthoritiesFile) + files[kAuthoritiesFile];
  for (const char* ip : {"10.1.2.3", "fd00::5"}) {
    const std::string reissued = *ReissueForAddress(files, ip);
    EXPECT_EQ(RefusalOf(With(files, kCertificateFile, reissued)), "");
    EXPECT_EQ(X509_check_ip_asc(ParseCertificates(reissued)->front().get(), ip, 0), 1);
  }
  EXPECT_FALSE(ReissueForAddress(With(files, kAuthorityKeyFile, files[kKeyFile]), "::1").ok());
}

}  // namespace
}  // namespace tandem::tls
