#pragma once

#include <ggml-cpp.h>

#include <span>
#include <string>

#include "agent/worker/split/plan.h"
#include "common/result.h"
#include "common/unique_fd.h"

namespace tandem::worker {

// llama.cpp would refuse other files too, but in the words of its parser.
Status CheckIsGguf(const std::string& path);

// An open GGUF file with its metadata and its list of tensors, but none of their data.
class GgufFile {
 public:
  static Result<GgufFile> Open(const std::string& path);

  // Fails, with the reason, for a kind of model that cannot be split.
  [[nodiscard]] Result<split::ModelShape> Shape() const;

  // The header of a file that holds the share as a model of its own. Shape() must have succeeded.
  [[nodiscard]] gguf_context_ptr ShareHeader(const split::ModelShape& model,
                                             const split::RankShare& share) const;

  // This file's metadata, and these cuts of its tensors.
  [[nodiscard]] gguf_context_ptr HeaderOfCuts(std::span<const split::TensorCut> cuts) const;

  // Tells apart files with different weights, from a sample of each tensor. It is no checksum:
  // damage between the samples passes.
  [[nodiscard]] Result<std::string> Fingerprint() const;

  [[nodiscard]] int fd() const { return file_.get(); }
  [[nodiscard]] uint64_t bytes() const { return file_bytes_; }
  [[nodiscard]] const gguf_context& header() const { return *header_; }
  // Empty if the key is absent, or not of text.
  [[nodiscard]] std::string Text(const char* key) const;
  [[nodiscard]] std::string Architecture() const { return Text("general.architecture"); }
  // Into how many files the model is divided.
  [[nodiscard]] uint32_t FileCount() const;

  // Fails unless each lies within the file. The next three take their names.
  [[nodiscard]] Result<std::vector<split::TensorShape>> Tensors() const;
  // From the start of the file.
  [[nodiscard]] uint64_t TensorOffset(const std::string& name) const;
  [[nodiscard]] ggml_type TypeOf(const std::string& name) const;
  [[nodiscard]] Result<std::string> ReadTensor(const std::string& name) const;

 private:
  GgufFile() = default;

  [[nodiscard]] Result<uint32_t> Number(const std::string& name,
                                        std::optional<uint32_t> otherwise = std::nullopt) const;

  UniqueFd file_;
  uint64_t file_bytes_ = 0;
  gguf_context_ptr header_;
  ggml_context_ptr tensors_;
};

}  // namespace tandem::worker
