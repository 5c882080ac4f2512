#pragma once

#include <functional>
#include <string>

#include "common/console.h"
#include "common/result.h"
#include "operator/api/types.h"

namespace tandem::cli {

// The manifest of a run, to read again.
struct ManifestFile {
  std::string path;
  // From before it was first read. See FileStamp.
  std::string stamp;
  std::function<Result<api::PDDeployment>()> read;
};

// Follows the edits of a manifest, of which only its adapters can change while it runs.
class AdapterFeed {
 public:
  // The references must outlive this.
  AdapterFeed(const api::PDDeployment& running, const ManifestFile& file, Console& console);

  // Whether the order has changed. It says on the console what else has.
  bool Look();

  [[nodiscard]] const std::string& order() const { return order_; }

 private:
  const api::PDDeployment& running_;
  const ManifestFile& file_;
  Console& console_;
  std::string order_;
  // Of the file that was last read, and of that at the last look.
  std::string read_stamp_;
  std::string seen_stamp_;
};

// What adapters' paths are relative to on this machine.
std::string LocalAdapterFolder(const api::Model& model);

}  // namespace tandem::cli
