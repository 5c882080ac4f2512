#include "e2e/bench/mailbox/mailbox.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "common/exit_code.h"
#include "common/result.h"

namespace tandem::bench {
namespace {

void Wait(sem_t& semaphore) {
  while (sem_wait(&semaphore) != 0) {
  }
}

}  // namespace

Mailbox& Mailbox::Create(size_t workers) {
  void* memory = mmap(nullptr, sizeof(Mailbox), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (memory == MAP_FAILED || workers > kMaxWorkers) {
    Abort("cannot make the mailbox");
  }
  Mailbox& mailbox = *new (memory) Mailbox;
  mailbox.workers_ = workers;
  for (Slot* slot : {&mailbox.requests_, &mailbox.replies_}) {
    for (size_t worker = 0; worker < workers; ++worker) {
      sem_init(&slot->produce[worker], /*pshared=*/1, 1);
      sem_init(&slot->consume[worker], /*pshared=*/1, 0);
    }
  }
  return mailbox;
}

void Mailbox::Slot::Put(std::string_view message) {
  if (message.size() > bytes.size()) {
    Abort("the message does not fit the mailbox");
  }
  size = message.size();
  std::memcpy(bytes.data(), message.data(), size);
}

void Mailbox::Broadcast(std::string_view request) {
  for (size_t worker = 0; worker < workers_; ++worker) {
    Wait(requests_.produce[worker]);
  }
  requests_.Put(request);
  for (size_t worker = 0; worker < workers_; ++worker) {
    sem_post(&requests_.consume[worker]);
  }
}

void Mailbox::CollectReply(const std::function<void(std::string_view)>& parse) {
  for (size_t worker = 0; worker < workers_; ++worker) {
    Wait(replies_.consume[worker]);
  }
  parse(replies_.message());
  for (size_t worker = 0; worker < workers_; ++worker) {
    sem_post(&replies_.produce[worker]);
  }
}

void Mailbox::Fetch(size_t worker, std::string& request) {
  Wait(requests_.consume[worker]);
  request = requests_.message();
  sem_post(&requests_.produce[worker]);
}

void Mailbox::Reply(size_t worker, std::string_view reply) {
  Wait(replies_.produce[worker]);
  if (worker == 0) {
    replies_.Put(reply);
  }
  sem_post(&replies_.consume[worker]);
}

void StartChild(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child < 0) {
    Abort(ErrnoError("cannot start a process").message);
  }
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body();
    _exit(kExitOk);
  }
}

void PinTo(int core) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(core, &cores);
  if (sched_setaffinity(0, sizeof cores, &cores) != 0) {
    Abort(ErrnoError("cannot move to the core").message);
  }
}

}  // namespace tandem::bench
