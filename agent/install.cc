#include "agent/install.h"

#include <fmt/core.h>
#include <link.h>
#include <sys/auxv.h>

#include <filesystem>
#include <vector>

#include "agent/process/lifeline.h"
#include "common/files.h"

namespace tandem::agent {
namespace {

namespace fs = std::filesystem;

struct Copy {
  fs::path source;
  // Relative to the folder.
  fs::path target;
};

int AddLoadedObject(dl_phdr_info* object, size_t /*size*/, void* copies) {
  // The program itself has an empty name, and the vDSO one that is no path.
  const fs::path source = object->dlpi_name;
  if (source.is_absolute()) {
    const bool is_loader = object->dlpi_addr == getauxval(AT_BASE);
    const fs::path target = is_loader ? "ld.so" : "lib" / source.filename();
    static_cast<std::vector<Copy>*>(copies)->push_back({source, target});
  }
  return 0;
}

// The main container may run as another user, so the copies are open to all whatever the umask.
Status Install(const fs::path& source, const fs::path& target) {
  constexpr auto kReadableByAll = static_cast<fs::perms>(0755);
  try {
    if (fs::create_directories(target.parent_path())) {
      fs::permissions(target.parent_path(), kReadableByAll);
    }
    fs::remove(target);
    fs::copy_file(source, target);
    fs::permissions(target, kReadableByAll);
  } catch (const fs::filesystem_error& failure) {
    return Error{Code::kInternal, fmt::format("cannot copy {} to {}: {}", source.string(),
                                              target.string(), failure.code().message())};
  }
  return {};
}

}  // namespace

Status InstallSelf(const std::string& folder) {
  // When the loader is run as the program, /proc/self/exe is the loader and AT_BASE is zero.
  if (getauxval(AT_BASE) == 0) {
    return Error{Code::kFailedPrecondition, "an installed copy cannot install itself again"};
  }
  std::vector<Copy> copies = {{"/proc/self/exe", "tandem-agent"},
                              {SiblingProgram(keeper::kProgramName), keeper::kProgramName}};
  dl_iterate_phdr(AddLoadedObject, &copies);
  for (const Copy& copy : copies) {
    TANDEM_RETURN_IF_ERROR(Install(copy.source, folder / copy.target));
  }
  return {};
}

}  // namespace tandem::agent
