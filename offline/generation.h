#pragma once

#include <vector>

#include "common/console.h"
#include "offline/options.h"
#include "offline/output_file.h"
#include "offline/prompt_file.h"
#include "offline/ranks.h"

namespace tandem::offline {

// What only process 0 has.
struct Files {
  std::vector<Line> lines;
  OutputFile output;
};

// Process 0's part, from the loading of the model on. If the run fails, so do the other processes;
// a bad line fails only this one, at the end.
Outcome Lead(const LineDefaults& defaults, Files& files, Ranks& ranks, Console& console);

}  // namespace tandem::offline
