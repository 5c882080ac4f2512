#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "common/result.h"

namespace tandem {

// What torchrun, mpirun or srun has told one of the processes that it started.
struct LauncherPlace {
  struct Local {
    uint32_t rank = 0;
    uint32_t size = 1;
  };

  // The launcher, and the variable that gave it away. For messages.
  std::string launcher;
  std::string size_variable;
  uint32_t rank = 0;
  uint32_t size = 1;
  // Among those on this machine, if the launcher says.
  std::optional<Local> local;
  // Whether it may give each process CPUs of its own.
  bool binds_cpus = false;
  // The same for all of the job's processes, and unlike other jobs'. It may be empty.
  std::string job;
};

// Null if the variable is not set.
using GetVariable = std::function<const char*(const char* name)>;

// Nothing unless the process is one of several.
Result<std::optional<LauncherPlace>> FindLauncher(const GetVariable& get);

// Serving starts its own ranks, so each of a launcher's processes would start them all again.
Status RefuseLauncher(const std::string& program);

}  // namespace tandem
