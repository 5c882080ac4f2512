#include "agent/worker/llama/gguf_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "agent/worker/llama/llama_log.h"
#include "common/hash.h"
#include "common/text.h"

namespace tandem::worker {
namespace {

// In these, llama.cpp takes the head size apart from the width, builds a layer as plan.h expects,
// and routes as routing.h does.
constexpr std::array<std::string_view, 3> kArchitectures = {"llama", "qwen3", "qwen3moe"};
constexpr size_t kMaxQuotedBytes = 64;

Error Unsplittable(std::string_view reason) {
  return {Code::kInvalidArgument, fmt::format("{}; set tp to 1", reason)};
}

std::string FeedForwardKey(std::string_view architecture) {
  return architecture == "qwen3moe" ? "expert_feed_forward_length" : "feed_forward_length";
}

}  // namespace

Status CheckIsGguf(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::array<char, 4> magic{};
  if (!file.valid() || read(file.get(), magic.data(), magic.size()) < 0) {
    return ErrnoError("it cannot be read");
  }
  const std::string_view start(magic.data(), magic.size());
  if (start == "vers") {
    return Error{Code::kInvalidArgument, "it is a Git LFS pointer; run `git lfs pull`"};
  }
  if (start != "GGUF") {
    return Error{Code::kInvalidArgument, "it is not a GGUF file"};
  }
  return {};
}

Result<GgufFile> GgufFile::Open(const std::string& path) {
  GgufFile gguf;
  gguf.file_ = UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!gguf.file_.valid() || fstat(gguf.fd(), &status) != 0) {
    return ErrnoError("it cannot be read");
  }
  gguf.file_bytes_ = status.st_size;
  ggml_context* tensors = nullptr;
  gguf.header_.reset(gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = &tensors}));
  if (!gguf.header_) {
    return Error{Code::kInvalidArgument, TakeLlamaError()};
  }
  gguf.tensors_.reset(tensors);
  return gguf;
}

Result<split::ModelShape> GgufFile::Shape() const {
  const std::string architecture = Architecture();
  if (std::find(kArchitectures.begin(), kArchitectures.end(), architecture) ==
      kArchitectures.end()) {
    return Unsplittable(fmt::format("its architecture is '{}', and only {} can be split",
                                    Abbreviate(architecture, kMaxQuotedBytes),
                                    fmt::join(kArchitectures, ", ")));
  }
  if (FileCount() > 1) {
    return Error{Code::kInvalidArgument,
                 fmt::format("it is one of {} files of a multi-file GGUF; join them with "
                             "`llama-gguf-split --merge`, or set tp to 1",
                             FileCount())};
  }
  split::ModelShape model;
  TANDEM_ASSIGN_OR_RETURN(model.width, Number("embedding_length"));
  TANDEM_ASSIGN_OR_RETURN(model.layers, Number("block_count"));
  TANDEM_ASSIGN_OR_RETURN(model.heads, Number("attention.head_count"));
  TANDEM_ASSIGN_OR_RETURN(model.kv_heads, Number("attention.head_count_kv", model.heads));
  const uint32_t usual_head_size = model.width / std::max(model.heads, 1U);
  TANDEM_ASSIGN_OR_RETURN(model.head_size, Number("attention.key_length", usual_head_size));
  TANDEM_ASSIGN_OR_RETURN(const uint32_t value_size,
                          Number("attention.value_length", usual_head_size));
  if (value_size != model.head_size) {
    return Unsplittable(
        fmt::format("its keys have size {} and its values {}", model.head_size, value_size));
  }
  TANDEM_ASSIGN_OR_RETURN(model.feed_forward, Number(FeedForwardKey(architecture)));
  TANDEM_ASSIGN_OR_RETURN(model.experts, Number("expert_count", 0));
  TANDEM_ASSIGN_OR_RETURN(model.experts_used, Number("expert_used_count", 0));
  TANDEM_ASSIGN_OR_RETURN(const uint32_t expert_groups, Number("expert_group_count", 1));
  if (expert_groups > 1) {
    return Unsplittable(fmt::format("it routes through {} groups of experts", expert_groups));
  }
  TANDEM_ASSIGN_OR_RETURN(model.tensors, Tensors());
  return model;
}

Result<std::string> GgufFile::Fingerprint() const {
  constexpr size_t kSampleBytes = 1024;
  constexpr size_t kFingerprintDigits = 16;
  std::string samples;
  std::array<char, kSampleBytes> sample{};
  for (int64_t tensor = 0; tensor < gguf_get_n_tensors(header_.get()); ++tensor) {
    const size_t size = gguf_get_tensor_size(header_.get(), tensor);
    const size_t count = std::min(size, kSampleBytes);
    // From the middle, because tensors may start or end with padding.
    const uint64_t start = gguf_get_data_offset(header_.get()) +
                           gguf_get_tensor_offset(header_.get(), tensor) + (size - count) / 2;
    if (pread(fd(), sample.data(), count, start) != static_cast<ssize_t>(count)) {
      return Error{Code::kDataLoss, "its tensors cannot be read whole"};
    }
    samples += fmt::format("{} {} ", gguf_get_tensor_name(header_.get(), tensor), size);
    samples.append(sample.data(), count);
  }
  return Sha256Hex(samples).substr(0, kFingerprintDigits);
}

gguf_context_ptr GgufFile::ShareHeader(const split::ModelShape& model,
                                       const split::RankShare& share) const {
  gguf_context_ptr header = HeaderOfCuts(share.tensors);
  const std::string architecture = Architecture();
  const auto set = [&](std::string_view name, uint64_t value) {
    gguf_set_val_u32(header.get(), fmt::format("{}.{}", architecture, name).c_str(), value);
  };
  set("attention.head_count", share.heads.count);
  set("attention.head_count_kv", share.kv_heads.count);
  set("attention.key_length", model.head_size);
  set("attention.value_length", model.head_size);
  set(FeedForwardKey(architecture), share.feed_forward.count);
  if (share.experts.count < model.experts) {
    set("expert_count", share.experts.count);
    // LocalExperts then computes them. llama.cpp only has to build a valid graph, and a small one.
    set("expert_used_count", 1);
  }
  return header;
}

gguf_context_ptr GgufFile::HeaderOfCuts(std::span<const split::TensorCut> cuts) const {
  gguf_context_ptr header(gguf_init_empty());
  gguf_set_kv(header.get(), header_.get());
  // A new header lays its tensors out with the default alignment, whatever this key says.
  gguf_remove_key(header.get(), GGUF_KEY_GENERAL_ALIGNMENT);
  const ggml_context_ptr tensors(
      ggml_init({.mem_size = cuts.size() * ggml_tensor_overhead(), .no_alloc = true}));
  for (const split::TensorCut& cut : cuts) {
    const char* name = cut.whole.name.c_str();
    const auto& [columns, rows, experts] = cut.kept;
    ggml_tensor* tensor = ggml_new_tensor_3d(tensors.get(), TypeOf(cut.whole.name), columns.count,
                                             rows.count, experts.count);
    gguf_add_tensor(header.get(), ggml_set_name(tensor, name));
  }
  return header;
}

uint64_t GgufFile::TensorOffset(const std::string& name) const {
  return gguf_get_data_offset(header_.get()) +
         gguf_get_tensor_offset(header_.get(), gguf_find_tensor(header_.get(), name.c_str()));
}

ggml_type GgufFile::TypeOf(const std::string& name) const {
  return gguf_get_tensor_type(header_.get(), gguf_find_tensor(header_.get(), name.c_str()));
}

Result<std::string> GgufFile::ReadTensor(const std::string& name) const {
  const int64_t tensor = gguf_find_tensor(header_.get(), name.c_str());
  std::string bytes(gguf_get_tensor_size(header_.get(), tensor), '\0');
  const uint64_t start = TensorOffset(name);
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pread(fd(), &bytes[done], bytes.size() - done, start + done));
    if (count <= 0) {
      return count < 0 ? ErrnoError("it cannot be read")
                       : Error{Code::kInvalidArgument, "it became shorter while it was read"};
    }
    done += count;
  }
  return bytes;
}

std::string GgufFile::Text(const char* key) const {
  const int64_t index = gguf_find_key(header_.get(), key);
  const bool is_text = index >= 0 && gguf_get_kv_type(header_.get(), index) == GGUF_TYPE_STRING;
  return is_text ? gguf_get_val_str(header_.get(), index) : "";
}

uint32_t GgufFile::FileCount() const {
  const int64_t key = gguf_find_key(header_.get(), "split.count");
  const bool is_number = key >= 0 && gguf_get_kv_type(header_.get(), key) == GGUF_TYPE_UINT16;
  return is_number ? std::max<uint32_t>(gguf_get_val_u16(header_.get(), key), 1) : 1;
}

Result<uint32_t> GgufFile::Number(const std::string& name,
                                  std::optional<uint32_t> otherwise) const {
  const std::string full_name = Architecture() + "." + name;
  const int64_t key = gguf_find_key(header_.get(), full_name.c_str());
  if (key < 0 && otherwise) {
    return *otherwise;
  }
  if (key < 0 || gguf_get_kv_type(header_.get(), key) != GGUF_TYPE_UINT32) {
    return Unsplittable(fmt::format("its {} is not one number for all layers", full_name));
  }
  return gguf_get_val_u32(header_.get(), key);
}

Result<std::vector<split::TensorShape>> GgufFile::Tensors() const {
  std::vector<split::TensorShape> shapes;
  for (ggml_tensor* tensor = ggml_get_first_tensor(tensors_.get()); tensor != nullptr;
       tensor = ggml_get_next_tensor(tensors_.get(), tensor)) {
    split::TensorShape shape = {
        .name = ggml_get_name(tensor),
        .block_columns = static_cast<uint64_t>(ggml_blck_size(tensor->type)),
        .block_bytes = ggml_type_size(tensor->type)};
    std::copy_n(std::begin(tensor->ne), shape.size.size(), shape.size.begin());
    if (ggml_n_dims(tensor) > static_cast<int>(shape.size.size())) {
      return Error{Code::kInvalidArgument,
                   fmt::format("its tensor {} has four dimensions", shape.name)};
    }
    const uint64_t offset = TensorOffset(shape.name);
    if (offset > file_bytes_ || ggml_nbytes(tensor) > file_bytes_ - offset) {
      return Error{Code::kInvalidArgument,
                   fmt::format("it is corrupted or incomplete: its tensor {} ends at byte {} of {}",
                               shape.name, offset + ggml_nbytes(tensor), file_bytes_)};
    }
    shapes.push_back(std::move(shape));
  }
  return shapes;
}

}  // namespace tandem::worker
