#pragma once

#include <cstdint>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "common/result.h"
#include "proto/trace.pb.h"

namespace tandem::cli {

// Instances' traces as one file in the Trace Event Format, which Perfetto and Chrome read. An
// instance is a process there, and a rank has one thread for steps and one for KV transfers.
class TraceFile {
 public:
  explicit TraceFile(std::string path);
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  ~TraceFile();

  // What is at the path stays as it is until Finish.
  Status Open();
  void Add(const std::string& instance, const v1::Trace& trace);
  Status Finish();

  [[nodiscard]] bool empty() const { return instances_ == 0; }

 private:
  void AddName(const char* kind, uint32_t thread, const std::string& name);
  void AddSpan(const v1::RankTrace& rank, const v1::Span& span);
  void AddEvent(uint32_t thread, const std::string& event);

  const std::string path_;
  const std::string partial_path_;
  std::ofstream file_;
  int instances_ = 0;
  bool has_events_ = false;
};

// A sentence for each group in which one rank clearly keeps the others waiting.
std::vector<std::string> NameStragglers(const v1::Trace& trace);

}  // namespace tandem::cli
