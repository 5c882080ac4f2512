#include "agent/worker/llama/adapter_file.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>

#include "agent/worker/llama/gguf_file.h"
#include "agent/worker/split/adapter_plan.h"
#include "common/hash.h"
#include "common/text.h"

namespace tandem::worker {
namespace {

constexpr uint64_t kMaxAdapterBytes = uint64_t{8} << 30;
constexpr size_t kFingerprintDigits = 16;
constexpr size_t kMaxQuotedBytes = 64;

Error Unfit(std::string reason) {
  return {Code::kInvalidArgument, std::move(reason)};
}

Status CheckFormat(const std::string& path) {
  std::error_code ignored;
  if (path.ends_with(".safetensors") || std::filesystem::is_directory(path, ignored)) {
    return Unfit("it is not a GGUF file; convert a PEFT adapter with convert_lora_to_gguf.py");
  }
  return CheckIsGguf(path);
}

// Returns the adapter's alpha, which is zero if it has none.
Result<float> CheckMetadata(const GgufFile& file, const LlamaModel& model) {
  if (file.Text("general.type") != "adapter" || file.Text("adapter.type") != "lora") {
    return Unfit("it is a GGUF file, but not a LoRA adapter");
  }
  if (file.Architecture() != model.architecture) {
    return Unfit(fmt::format("it was made for another model: its architecture is '{}', not '{}'",
                             Abbreviate(file.Architecture(), kMaxQuotedBytes), model.architecture));
  }
  const gguf_context* header = &file.header();
  if (gguf_find_key(header, "adapter.alora.invocation_tokens") >= 0) {
    return Unfit("it is an activated LoRA, which applies to only a part of a prompt");
  }
  const int64_t alpha = gguf_find_key(header, "adapter.lora.alpha");
  if (alpha < 0) {
    return 0.0F;
  }
  if (gguf_get_kv_type(header, alpha) != GGUF_TYPE_FLOAT32 ||
      !std::isfinite(gguf_get_val_f32(header, alpha))) {
    return Unfit("its adapter.lora.alpha is not a finite 32-bit float");
  }
  return gguf_get_val_f32(header, alpha);
}

// Damage to a float's exponent mostly gives such a value, and training never does.
bool HasHugeValue(ggml_type type, std::string_view bytes) {
  constexpr float kLargestHalf = 65504;
  std::vector<float> values(bytes.size() / ggml_type_size(type) * ggml_blck_size(type));
  if (type == GGML_TYPE_F32) {
    std::memcpy(values.data(), bytes.data(), bytes.size());
  } else {
    ggml_get_type_traits(type)->to_float(bytes.data(), values.data(), values.size());
  }
  return std::ranges::any_of(values, [](float value) { return std::abs(value) > kLargestHalf; });
}

Result<std::string> ReadTensor(const GgufFile& file, const split::TensorShape& tensor) {
  const ggml_type type = file.TypeOf(tensor.name);
  // What llama.cpp's converter writes.
  if (type != GGML_TYPE_F32 && type != GGML_TYPE_F16 && type != GGML_TYPE_BF16 &&
      type != GGML_TYPE_Q8_0) {
    return Unfit(fmt::format("its tensor {} is {}; use f32, f16, bf16 or q8_0", tensor.name,
                             ggml_type_name(type)));
  }
  TANDEM_ASSIGN_OR_RETURN(std::string bytes, file.ReadTensor(tensor.name));
  if (!ggml_validate_row_data(type, bytes.data(), bytes.size()) || HasHugeValue(type, bytes)) {
    return Unfit(fmt::format("its tensor {} has values that are huge or not finite", tensor.name));
  }
  return bytes;
}

Status WriteAt(const UniqueFd& file, uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(file.get(), bytes.data(), bytes.size(), offset);
    if (count < 0) {
      return ErrnoError("it cannot be copied");
    }
    bytes.remove_prefix(count);
    offset += count;
  }
  return {};
}

std::string CutOut(const split::TensorCut& cut, std::string_view whole) {
  std::string kept;
  kept.reserve(cut.bytes());
  while (kept.size() < cut.bytes()) {
    const split::Range stretch = cut.Locate(kept.size());
    kept += whole.substr(stretch.first, stretch.count);
  }
  return kept;
}

}  // namespace

Result<StagedAdapter> StageAdapter(const std::string& path, const LlamaModel& model) {
  TANDEM_RETURN_IF_ERROR(CheckFormat(path));
  TANDEM_ASSIGN_OR_RETURN(const GgufFile file, GgufFile::Open(path));
  TANDEM_ASSIGN_OR_RETURN(const float alpha, CheckMetadata(file, model));
  if (file.bytes() > kMaxAdapterBytes) {
    return Unfit(fmt::format("it is larger than {} GiB", kMaxAdapterBytes >> 30));
  }
  TANDEM_ASSIGN_OR_RETURN(const std::vector<split::TensorShape> tensors, file.Tensors());
  TANDEM_ASSIGN_OR_RETURN(const std::vector<split::TensorCut> cuts,
                          split::PlanAdapter(tensors, model.tensors));

  StagedAdapter staged{.file = UniqueFd(memfd_create("tandem-adapter", MFD_CLOEXEC))};
  if (!staged.file.valid()) {
    return ErrnoError("it cannot be copied");
  }
  const gguf_context_ptr header = file.HeaderOfCuts(cuts);
  std::string start(gguf_get_meta_size(header.get()), '\0');
  gguf_get_meta_data(header.get(), start.data());
  TANDEM_RETURN_IF_ERROR(WriteAt(staged.file, 0, start));

  // Every rank reads all of it, so that all come to the same verdict and fingerprint.
  std::string digests = fmt::format("{}", alpha);
  size_t next_cut = 0;
  for (const split::TensorShape& tensor : tensors) {
    TANDEM_ASSIGN_OR_RETURN(const std::string bytes, ReadTensor(file, tensor));
    digests += fmt::format(" {} {} {}", tensor.name, fmt::join(tensor.size, "x"), Sha256Hex(bytes));
    if (next_cut < cuts.size() && cuts[next_cut].whole.name == tensor.name) {
      const uint64_t offset = start.size() + gguf_get_tensor_offset(header.get(), next_cut);
      TANDEM_RETURN_IF_ERROR(WriteAt(staged.file, offset, CutOut(cuts[next_cut++], bytes)));
      staged.targets.emplace(split::TargetOf(tensor.name));
    }
  }
  staged.fingerprint = Sha256Hex(digests).substr(0, kFingerprintDigits);
  return staged;
}

}  // namespace tandem::worker
