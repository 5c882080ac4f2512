#include "agent/worker/llama/llama_backend.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "agent/exchange/testing/group.h"
#include "agent/worker/llama/testing/tiny_model.h"

namespace tandem::worker {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Gt;
using testing::HasSubstr;
using testing::Lt;
using testing::Not;
using testing::Pointwise;

using Batch = std::vector<BatchToken>;

// The real exchange, watched, and made to fail on request.
class Tap final : public exchange::Exchange {
 public:
  explicit Tap(exchange::Exchange& real) : real_(real) {}

  [[nodiscard]] uint32_t index() const override { return real_.index(); }
  [[nodiscard]] uint32_t size() const override { return real_.size(); }
  void FailStep(const Error& reason) override { real_.FailStep(reason); }
  void BeginStep(uint64_t step) override {
    sums = 0;
    sparse_rows.clear();
    real_.BeginStep(step);
  }
  Status Sum(const exchange::Tensor& tensor) override {
    if (++sums == failing_sum) {
      real_.FailStep({Code::kAborted, "cut off"});
    }
    if (tensor.rows) {
      sparse_rows.push_back(tensor.rows->size());
    }
    return real_.Sum(tensor);
  }

  // Counted from 1 in each step.
  uint32_t failing_sum = 0;
  uint32_t sums = 0;
  std::vector<size_t> sparse_rows;

 private:
  exchange::Exchange& real_;
};

v1::LoadModel Settings(const TinyModel& model, uint32_t tp, uint32_t ep = 1) {
  v1::LoadModel settings;
  settings.set_path(model.path());
  settings.set_slots(3);
  settings.set_max_seq_len(256);
  settings.set_max_batch_tokens(768);
  settings.set_deterministic(true);
  settings.set_tp(tp);
  settings.set_ep(ep);
  return settings;
}

// A group of warmed-up backends.
class Ranks {
 public:
  explicit Ranks(const v1::LoadModel& settings) : group_(settings.tp()) {
    for (uint32_t place = 0; place < settings.tp(); ++place) {
      taps_.push_back(std::make_unique<Tap>(group_[place]));
      float progress = 0;
      const auto report = [&](float fraction) { progress = fraction; };
      backends_.push_back(LoadLlamaBackend(settings, {*taps_.back(), 1, report}).value());
      EXPECT_EQ(progress, 1);
    }
    EXPECT_THAT(Step([](Backend& backend) { return backend.WarmUp(); }), Each("ok"));
  }

  Backend& operator[](uint32_t place) { return *backends_[place]; }
  Tap& tap(uint32_t place) { return *taps_[place]; }

  // Each rank's error, or "ok".
  std::vector<std::string> Step(const std::function<Status(Backend&)>& work) {
    std::vector<std::string> outcomes(backends_.size());
    ++step_;
    group_.Run([&](exchange::FanIn& rank) {
      tap(rank.index()).BeginStep(step_);
      const Status status = work(*backends_[rank.index()]);
      outcomes[rank.index()] = status.ok() ? "ok" : status.error().message;
    });
    return outcomes;
  }

  // The root's logits for the batch's last token, if it wants any.
  std::vector<float> Forward(const Batch& batch) {
    EXPECT_THAT(Step([&](Backend& backend) { return backend.Forward(batch); }), Each("ok"));
    const std::span<const float> logits =
        batch.back().wants_logits ? backends_[0]->Logits(batch.size() - 1) : std::span<float>();
    return {logits.begin(), logits.end()};
  }

  void Clear(uint32_t slot) {
    for (const std::unique_ptr<Backend>& backend : backends_) {
      backend->ClearKv(slot);
    }
  }

  std::string Export(uint32_t slot) {
    std::string kv;
    for (const std::unique_ptr<Backend>& backend : backends_) {
      kv += backend->ExportKv(slot).value();
    }
    return kv;
  }

  void Import(uint32_t slot, std::string_view kv, uint32_t tokens) {
    for (const std::unique_ptr<Backend>& backend : backends_) {
      const v1::ModelShare share = backend->share();
      const size_t part = kv.size() / share.total_kv_parts();
      const std::string_view own = kv.substr(share.first_kv_part() * part, share.kv_parts() * part);
      EXPECT_TRUE(backend->ImportKv(slot, own, tokens).ok());
    }
  }

 private:
  exchange::Group group_;
  uint64_t step_ = 0;
  std::vector<std::unique_ptr<Tap>> taps_;
  std::vector<std::unique_ptr<Backend>> backends_;
};

// The positions from `first` up to `end` of one fixed text. The last wants logits.
Batch Text(uint32_t slot, uint32_t first, uint32_t end) {
  Batch batch;
  for (uint32_t position = first; position < end; ++position) {
    const auto token = static_cast<int32_t>((position * 37 + 5) % TinyModel::kTokens);
    batch.push_back({slot, position, token, position + 1 == end});
  }
  return batch;
}

Batch Joined(Batch first, const Batch& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Flash attention, which is used unless `deterministic` is set, adds up in F16.
auto CloseTo(const std::vector<float>& logits, bool deterministic = true) {
  return Pointwise(FloatNear(deterministic ? 5e-3 : 3e-2), logits);
}

struct Case {
  const char* name;
  uint32_t experts;
  uint32_t tp;
  uint32_t ep;
};

class SplitBackend : public testing::TestWithParam<Case> {
 protected:
  TinyModel model_{GetParam().experts};
  Ranks ranks_{Settings(model_, GetParam().tp, GetParam().ep)};
};

INSTANTIATE_TEST_SUITE_P(, SplitBackend,
                         testing::Values(Case{"Dense", 0, 2, 1}, Case{"CutExperts", 4, 3, 1},
                                         Case{"FewerExpertsThanAreUsed", 4, 3, 3}),
                         [](const auto& test) { return test.param.name; });

TEST_P(SplitBackend, GivesTheLogitsOfTheWholeModelOverSeveralPasses) {
  const Batch batch = Joined(Joined(Text(0, 0, 250), Text(1, 0, 30)), Text(2, 0, 255));
  EXPECT_THAT(ranks_.Forward(batch), CloseTo(Ranks(Settings(model_, 1)).Forward(batch)));
}

TEST_P(SplitBackend, GivesTheSameBitsHoweverASequenceIsBatched) {
  const std::vector<float> alone = ranks_.Forward(Text(0, 0, 20));
  Batch start = Text(2, 0, 7);
  start.back().wants_logits = false;
  ranks_.Forward(start);
  ranks_.Forward(Joined(Text(1, 0, 9), Text(2, 7, 19)));
  EXPECT_EQ(ranks_.Forward(Joined(Text(0, 20, 21), Text(2, 19, 20))), alone);
}

TEST_P(SplitBackend, EndsThePassAtAFailedSumAndThenGoesOn) {
  const std::vector<float> expected = ranks_.Forward(Text(0, 0, 40));
  const uint32_t sums = ranks_.tap(0).sums;
  ASSERT_GE(sums, 2 * TinyModel::kLayers);
  for (uint32_t failing = 1; failing <= sums; ++failing) {
    ranks_.Clear(0);
    ranks_.tap(0).failing_sum = failing;
    const std::vector<std::string> errors = ranks_.Step([](Backend& backend) {
      Status status = backend.Forward(Text(0, 0, 40));
      EXPECT_EQ(status.error().code, Code::kAborted);
      return status;
    });
    EXPECT_THAT(errors, Each("rank 10: cut off"));
    EXPECT_EQ(ranks_.tap(0).sums, failing);

    ranks_.Clear(0);
    ranks_.tap(0).failing_sum = 0;
    EXPECT_EQ(ranks_.Forward(Text(0, 0, 40)), expected);
  }
}

TEST(LlamaBackend, OnlyTheRootComputesTheOutputHead) {
  const TinyModel model;
  Ranks ranks(Settings(model, 2));
  const std::vector<float> logits = ranks.Forward(Text(0, 0, 1));
  // With tied embeddings it has all that it would need.
  const std::span<const float> leftovers = ranks[1].Logits(0);
  EXPECT_THAT(std::vector(leftovers.begin(), leftovers.end()), Not(CloseTo(logits)));
}

TEST(LlamaBackend, SendsOnlyTheRowsThatItsExpertsTouched) {
  const TinyModel model(/*experts=*/3);
  Ranks ranks(Settings(model, 3, 3));
  ranks.Forward(Text(0, 0, 30));
  // Each token uses two ranks' experts. The last layer computes only the last token.
  std::vector<size_t> rows(TinyModel::kLayers);
  for (uint32_t place = 0; place < 3; ++place) {
    const std::vector<size_t>& sent = ranks.tap(place).sparse_rows;
    ASSERT_EQ(sent.size(), rows.size());
    std::transform(sent.begin(), sent.end(), rows.begin(), rows.begin(), std::plus());
  }
  EXPECT_THAT(rows, ElementsAre(2 * 30, 2));
}

TEST(LlamaBackend, HandsKvToAnotherLayoutInBothFormsOfV) {
  const TinyModel model;
  for (const bool deterministic : {true, false}) {
    v1::LoadModel settings = Settings(model, 2);
    settings.set_deterministic(deterministic);
    Ranks prefill(settings);
    prefill.Forward(Text(1, 0, 20));
    const std::string kv = prefill.Export(1);
    const std::vector<float> expected = prefill.Forward(Text(1, 20, 21));
    for (const uint32_t tp : {1, 3}) {
      settings.set_tp(tp);
      Ranks decode(settings);
      EXPECT_FALSE(decode[0].ImportKv(2, kv, 19).ok());
      decode.Import(2, kv, 20);
      EXPECT_EQ(decode.Export(2), kv);
      EXPECT_THAT(decode.Forward(Text(2, 20, 21)), CloseTo(expected, deterministic));
    }
  }
}

TEST(LlamaBackend, MovesKvThroughAFragmentedPool) {
  const TinyModel model;
  for (const bool deterministic : {true, false}) {
    v1::LoadModel settings = Settings(model, 2);
    settings.set_deterministic(deterministic);
    const std::vector<float> expected = Ranks(settings).Forward(Text(0, 0, 121));
    settings.set_kv_cache_tokens(256);
    Ranks ranks(settings);
    // Slot 1's later tokens must go into the hole before its earlier ones.
    ranks.Forward(Text(0, 0, 200));
    ranks.Forward(Text(1, 0, 20));
    ranks.Forward(Text(2, 0, 10));
    ranks.Clear(0);
    ranks.Forward(Text(1, 20, 120));
    const std::string kv = ranks.Export(1);
    ranks.Import(0, kv, 120);
    EXPECT_EQ(ranks.Export(0), kv);
    EXPECT_THAT(ranks.Forward(Text(0, 120, 121)), CloseTo(expected, deterministic));
    // The pool holds 251 of 256 tokens.
    EXPECT_THAT(ranks.Step([](Backend& backend) { return backend.Forward(Text(2, 10, 16)); }),
                Each(HasSubstr("llama_decode returned 1")));
  }
}

TEST(LlamaBackend, ReportsItsShare) {
  const TinyModel model;
  const uint64_t whole_bytes = Ranks(Settings(model, 1))[0].share().weight_bytes();
  const v1::ModelShare share = Ranks(Settings(model, 2))[1].share();
  EXPECT_EQ(share.first_kv_part(), 1);
  EXPECT_EQ(share.kv_parts(), 2);
  EXPECT_EQ(share.total_kv_parts(), 3);
  EXPECT_THAT(share.weight_bytes(), AllOf(Gt(whole_bytes / 2), Lt(whole_bytes)));
  EXPECT_EQ(share.device(), "CPU");
}

}  // namespace
}  // namespace tandem::worker
