#include "agent/engine/mindie/installation.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>

#include "agent/engine/external/shell.h"
#include "common/files.h"

namespace tandem::agent::mindie {
namespace {

namespace fs = std::filesystem;

std::string ValueOr(const Environment& environment, const char* name, const std::string& fallback) {
  const auto found = environment.find(name);
  return found == environment.end() || found->second.empty() ? fallback : found->second;
}

// Empty if it is not there.
std::string FindOnPath(const std::string& program, const Environment& environment) {
  std::istringstream folders(ValueOr(environment, "PATH", "") + ":/usr/local/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const fs::path candidate = fs::path(folder) / program;
    if (candidate.is_absolute() && access(candidate.c_str(), X_OK) == 0) {
      return candidate;
    }
  }
  return "";
}

}  // namespace

Result<Installation> Installation::Find(const Environment& environment) {
  const std::string cann = ValueOr(environment, "CANN_INSTALL_PATH", "/usr/local/Ascend");
  const std::string service =
      ValueOr(environment, "MIES_INSTALL_PATH", cann + "/mindie/latest/mindie-service");
  const std::string llm =
      ValueOr(environment, "MINDIE_LLM_HOME_PATH", cann + "/mindie/latest/mindie-llm");
  const std::string toolkit = cann + "/ascend-toolkit/set_env.sh";
  if (access(toolkit.c_str(), R_OK) != 0) {
    return Error{
        Code::kNotFound,
        fmt::format("the image has no {}; check spec.image and CANN_INSTALL_PATH", toolkit)};
  }

  ServerCommand command{.folder = service};
  const std::string daemon = service + "/bin/mindieservice_daemon";
  if (const std::string launcher = FindOnPath("mindie_llm_server", environment);
      !launcher.empty()) {
    command.arguments = {launcher, "--expert-parallel", "true"};
    command.scripts = ExistingFiles({llm + "/set_env.sh", toolkit, cann + "/nnal/atb/set_env.sh"});
  } else if (access(daemon.c_str(), X_OK) == 0) {
    command.arguments = {daemon};
    command.scripts =
        ExistingFiles({toolkit, cann + "/atb-models/set_env.sh", cann + "/nnal/atb/set_env.sh"});
  } else {
    return Error{Code::kNotFound,
                 fmt::format("the image has neither mindie_llm_server on its PATH nor {}; check "
                             "spec.image and MIES_INSTALL_PATH",
                             daemon)};
  }
  // The container runtime mounts the driver, and the image's own paths may not know of it.
  const std::string libraries = ValueOr(environment, "LD_LIBRARY_PATH", "");
  command.environment["LD_LIBRARY_PATH"] =
      fmt::format("{0}{1}{2}/driver/lib64/driver:{2}/driver/lib64/common", libraries,
                  libraries.empty() ? "" : ":", cann);
  return Installation{command};
}

Status WritePrivateFile(const std::string& path, std::string_view content) {
  TANDEM_RETURN_IF_ERROR(WriteFileAtomically(path, content));
  return chmod(path.c_str(), S_IRUSR | S_IWUSR) == 0 ? Status() : ErrnoError(path);
}

}  // namespace tandem::agent::mindie
