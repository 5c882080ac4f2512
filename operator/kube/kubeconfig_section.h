#pragma once

#include <filesystem>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "common/result.h"
#include "operator/kube/config.h"

namespace tandem::kube {

// One mapping in a kubeconfig file. An absent or null field reads as empty; one of the wrong type
// is an error that says where it is. Errors never quote a value, which may be a secret.
class KubeconfigSection {
 public:
  // `place` is such as `/home/me/.kube/config: user "admin"`.
  KubeconfigSection(nlohmann::json fields, std::string place, std::filesystem::path folder);

  [[nodiscard]] bool Has(const std::string& key) const;
  [[nodiscard]] const nlohmann::json& fields() const { return fields_; }

  Result<std::string> Text(const std::string& key) const;
  Result<std::string> RequiredText(const std::string& key) const;
  Result<std::vector<std::string>> Texts(const std::string& key) const;
  Result<bool> Flag(const std::string& key) const;
  // `label` stands for the child in errors.
  Result<KubeconfigSection> Child(const std::string& key, const std::string& label) const;
  Result<std::vector<KubeconfigSection>> Children(const std::string& key) const;

  // From the file named by `key`, or the base64 in `key`-data.
  Result<Material> FileOrData(const std::string& key) const;

  // Makes a path that is relative to the kubeconfig absolute. An empty one stays empty.
  [[nodiscard]] std::string Resolve(const std::string& path) const;

  Status Refuse(std::initializer_list<const char*> keys) const;
  [[nodiscard]] Error Mistake(const std::string& message) const;

 private:
  nlohmann::json fields_;
  std::string place_;
  std::filesystem::path folder_;
};

}  // namespace tandem::kube
