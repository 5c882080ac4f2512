#include "agent/worker/split/tensor_axes.h"

namespace tandem::worker::split {
namespace {

using enum Axis;

struct Rule {
  std::string_view name;
  // Those left out are kWhole.
  Axes axes;
};

constexpr auto kRules = std::to_array<Rule>({
    {"token_embd.weight", {}},
    {"rope_freqs.weight", {}},
    {"rope_factors_long.weight", {}},
    {"rope_factors_short.weight", {}},
    {"output_norm.weight", {}},
    {"output.weight", {}},

    {"attn_norm.weight", {}},
    {"attn_q.weight", {kWhole, kHeads}},
    {"attn_k.weight", {kWhole, kKvHeads}},
    {"attn_v.weight", {kWhole, kKvHeads}},
    {"attn_q.bias", {kHeads}},
    {"attn_k.bias", {kKvHeads}},
    {"attn_v.bias", {kKvHeads}},
    // These apply to each head alone.
    {"attn_q_norm.weight", {}},
    {"attn_k_norm.weight", {}},
    {"attn_output.weight", {kHeads}},

    {"ffn_norm.weight", {}},
    {"ffn_gate.weight", {kWhole, kFeedForward}},
    {"ffn_up.weight", {kWhole, kFeedForward}},
    {"ffn_gate.bias", {kFeedForward}},
    {"ffn_up.bias", {kFeedForward}},
    {"ffn_down.weight", {kFeedForward}},

    // Each rank adds these after the ranks' products have been summed, so they count once.
    {"attn_output.bias", {}},
    {"ffn_down.bias", {}},

    {"ffn_gate_inp.weight", {kWhole, kExperts}},
    {"ffn_gate_exps.weight", {kWhole, kFeedForward, kExperts}},
    {"ffn_up_exps.weight", {kWhole, kFeedForward, kExperts}},
    {"ffn_down_exps.weight", {kFeedForward, kWhole, kExperts}},
});

std::string_view WithoutLayer(std::string_view name) {
  constexpr std::string_view kPrefix = "blk.";
  const size_t number_end = name.find('.', kPrefix.size());
  const bool in_layer = name.starts_with(kPrefix) && number_end != std::string_view::npos;
  return in_layer ? name.substr(number_end + 1) : name;
}

}  // namespace

std::optional<Axes> AxesOf(std::string_view tensor_name) {
  const std::string_view name = WithoutLayer(tensor_name);
  for (const Rule& rule : kRules) {
    if (rule.name == name) {
      return rule.axes;
    }
  }
  return std::nullopt;
}

}  // namespace tandem::worker::split
