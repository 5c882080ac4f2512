#include "common/scratch_folder.h"

#include <cstdlib>
#include <filesystem>

namespace tandem {

Result<ScratchFolder> ScratchFolder::Create(const std::string& prefix) {
  const char* wanted = std::getenv("TMPDIR");
  const std::string parent = wanted != nullptr && *wanted != '\0' ? wanted : "/tmp";
  const std::string context = "cannot make a folder in " + parent + " (TMPDIR)";
  std::string path = parent + "/" + prefix + "-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    return ErrnoError(context);
  }
  return ScratchFolder(std::move(path));
}

ScratchFolder::~ScratchFolder() {
  if (!path_.empty()) {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
}

}  // namespace tandem
