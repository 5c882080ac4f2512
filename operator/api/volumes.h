#pragma once

#include <array>
#include <string_view>

// The volumes that Tandem gives pods, and where its containers mount them.
namespace tandem::api {

inline constexpr const char* kAgentVolume = "tandem-agent";
inline constexpr const char* kAgentFolder = "/tandem/agent";

inline constexpr const char* kConfigVolume = "tandem-config";
inline constexpr const char* kConfigFolder = "/tandem/config";

inline constexpr const char* kPodInfoVolume = "tandem-pod";
inline constexpr const char* kPodInfoFolder = "/tandem/pod";

inline constexpr const char* kModelVolume = "tandem-model";
inline constexpr const char* kModelFolder = "/tandem/model";

inline constexpr const char* kCacheVolume = "tandem-cache";
inline constexpr const char* kCacheFolder = "/tandem/cache";

// The link to a prepared model has a volume of its own because other pods may share the cache.
inline constexpr const char* kLinkVolume = "tandem-prepared";
inline constexpr const char* kLinkFolder = "/tandem/prepared";

inline constexpr const char* kScratchVolume = "tandem-tmp";
inline constexpr const char* kLogVolume = "tandem-logs";

// Each Secret has a volume whose name begins with the first, and a folder under the second.
inline constexpr std::string_view kSecretVolumePrefix = "tandem-tls-";
inline constexpr const char* kSecretsFolder = "/tandem/tls";

// All that a prefill or decode pod may have, but for those of Secrets.
inline constexpr std::array kEngineVolumes = {kAgentVolume,   kConfigVolume, kPodInfoVolume,
                                              kModelVolume,   kCacheVolume,  kLinkVolume,
                                              kScratchVolume, kLogVolume};

}  // namespace tandem::api
