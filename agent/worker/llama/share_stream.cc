#include "agent/worker/llama/share_stream.h"

#include <algorithm>
#include <cstdio>
#include <span>

#include "agent/worker/llama/llama_log.h"

namespace tandem::worker {
namespace {

// Large enough to make system calls rare, and small enough to stay in the CPU's cache.
constexpr size_t kBufferBytes = 128 << 10;

class ShareStream {
 public:
  ShareStream(const GgufFile& file, const gguf_context& header, const split::RankShare& share)
      : fd_(file.fd()), header_(gguf_get_meta_size(&header), '\0'), size_(header_.size()) {
    gguf_get_meta_data(&header, header_.data());
    for (const split::TensorCut& cut : share.tensors) {
      const uint64_t start = header_.size() + gguf_get_tensor_offset(&header, tensors_.size());
      tensors_.push_back({start, file.TensorOffset(cut.whole.name), &cut});
      size_ = start + cut.bytes();
    }
  }

  // As read(2).
  ssize_t Read(std::span<char> buffer) {
    size_t filled = 0;
    while (filled < buffer.size() && position_ < size_) {
      const Result<size_t> count = ReadSome(buffer.subspan(filled));
      if (!count.ok()) {
        failure_ = count.error();
        return -1;
      }
      filled += *count;
      position_ += *count;
    }
    return static_cast<ssize_t>(filled);
  }

  // As lseek(2).
  off64_t Seek(off64_t offset, int whence) {
    const uint64_t from_here = whence == SEEK_CUR ? position_ : 0;
    position_ = (whence == SEEK_END ? size_ : from_here) + offset;
    return static_cast<off64_t>(position_);
  }

  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }

 private:
  struct Tensor {
    uint64_t start;
    uint64_t start_in_file;
    const split::TensorCut* cut;
  };

  [[nodiscard]] Result<size_t> ReadSome(std::span<char> buffer) const {
    if (position_ < header_.size()) {
      return header_.copy(buffer.data(), buffer.size(), position_);
    }
    const auto next =
        std::partition_point(tensors_.begin(), tensors_.end(),
                             [&](const Tensor& one) { return one.start <= position_; });
    const Tensor& tensor = *std::prev(next);
    if (position_ - tensor.start >= tensor.cut->bytes()) {
      const size_t padding = std::min<uint64_t>(buffer.size(), next->start - position_);
      std::fill_n(buffer.begin(), padding, '\0');
      return padding;
    }
    const split::Range source = tensor.cut->Locate(position_ - tensor.start);
    const ssize_t count = TEMP_FAILURE_RETRY(
        pread(fd_, buffer.data(), std::min<uint64_t>(buffer.size(), source.count),
              static_cast<off_t>(tensor.start_in_file + source.first)));
    if (count < 0) {
      return ErrnoError("it cannot be read");
    }
    if (count == 0) {
      return Error{Code::kInvalidArgument, "it became shorter while it was read"};
    }
    return static_cast<size_t>(count);
  }

  int fd_;
  std::string header_;
  // By start. The stream ends with the last one's data.
  std::vector<Tensor> tensors_;
  uint64_t size_;
  uint64_t position_ = 0;
  std::optional<Error> failure_;
};

struct CloseFile {
  void operator()(FILE* file) const { static_cast<void>(fclose(file)); }
};

std::unique_ptr<FILE, CloseFile> OpenAsFile(ShareStream& stream) {
  cookie_io_functions_t functions{};
  functions.read = [](void* cookie, char* buffer, size_t size) {
    return static_cast<ShareStream*>(cookie)->Read({buffer, size});
  };
  functions.seek = [](void* cookie, off64_t* offset, int whence) {
    *offset = static_cast<ShareStream*>(cookie)->Seek(*offset, whence);
    return 0;
  };
  return std::unique_ptr<FILE, CloseFile>(fopencookie(&stream, "r", functions));
}

}  // namespace

Result<llama_model_ptr> LoadShare(const GgufFile& file, const split::ModelShape& model,
                                  const split::RankShare& share, llama_model_params parameters) {
  ShareStream stream(file, *file.ShareHeader(model, share), share);
  std::vector<char> buffer(kBufferBytes);
  const auto as_file = OpenAsFile(stream);
  if (!as_file || setvbuf(as_file.get(), buffer.data(), _IOFBF, buffer.size()) != 0) {
    return ErrnoError("cannot open a stream");
  }
  parameters.use_mmap = false;
  parameters.use_direct_io = false;
  llama_model_ptr loaded(llama_model_load_from_file_ptr(as_file.get(), parameters));
  if (!loaded) {
    return stream.failure().value_or(Error{Code::kInvalidArgument, TakeLlamaError()});
  }
  return loaded;
}

}  // namespace tandem::worker
