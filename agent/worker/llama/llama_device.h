#pragma once

#include <ggml-backend.h>

#include <string>

#include "common/result.h"
#include "proto/rank.pb.h"

namespace tandem::worker {

// Starts llama.cpp, and gives the accelerator that the rank is bound to, or null for the CPU. The
// first call's settings decide which backends the process has.
Result<ggml_backend_dev_t> StartLlama(const v1::LoadModel& settings);

// For people. Null is the CPU.
std::string DescribeDevice(ggml_backend_dev_t device);

}  // namespace tandem::worker
