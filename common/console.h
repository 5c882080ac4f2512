#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tandem {

// Whether the descriptor is a terminal that takes escape sequences.
bool CanRedraw(int fd);

// Standard error, with one progress line that a terminal redraws in place. Failed writes are
// ignored, since clean-up must go on after the terminal has gone.
class Console {
 public:
  Console();

  // Whole lines, each ending in a newline.
  void Print(std::string_view lines);
  // Away from a terminal, prints a line for each quarter.
  void ShowProgress(std::string_view what, double fraction);
  void EraseProgress();

  // How often Print has written something.
  [[nodiscard]] uint64_t prints() const { return prints_; }

 private:
  bool is_terminal_;
  // What ShowProgress last wrote. On a terminal, empty once that has been erased.
  std::string progress_;
  uint64_t prints_ = 0;
};

}  // namespace tandem
