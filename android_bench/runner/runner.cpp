// Times a model over a file of images: runner MODEL IMAGES OUTPUTS THREADS RUNS CPU_MASK SHAPE [SETTING=NUMBER ...]
//
// IMAGES is raw float32, each of a SHAPE such as 1,3,16,64. One untimed pass over them warms up and, unless OUTPUTS is
// "-", writes every output tensor there; RUNS timed runs follow. Images and outputs stream, so that the peak memory is
// the model's own. The settings are the engine's.

#include <sched.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "engine.h"

void require(bool condition, const std::string& failure) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", failure.c_str());
  std::_Exit(1);
}

namespace {

// From /proc, because ru_maxrss inherits the parent's peak.
double memory_mb(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);)
    if (line.rfind(field + ":", 0) == 0) return std::stod(line.substr(field.size() + 1)) * 1024 / 1e6;
  return 0;
}

template <typename Work>
double milliseconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

bool pin(unsigned long long mask) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (int core = 0; core < 64; ++core)
    if (mask >> core & 1) CPU_SET(core, &cores);
  return mask && sched_setaffinity(0, sizeof cores, &cores) == 0;
}

Input input_of(const std::string& shape) {
  Input input;
  size_t count = 1;
  std::istringstream sizes(shape);
  for (std::string size; std::getline(sizes, size, ',');) count *= input.shape.emplace_back(std::stoll(size));
  input.values.resize(count);
  return input;
}

Settings read_settings(const std::vector<std::string>& words) {
  Settings settings;
  for (const auto& word : words) {
    const auto equals = word.find('=');
    require(equals != std::string::npos, "a setting is written NAME=NUMBER");
    settings[word.substr(0, equals)] = std::stoi(word.substr(equals + 1));
  }
  return settings;
}

}  // namespace

int main(int argc, char** argv) {
  require(argc >= 8, "usage: runner MODEL IMAGES OUTPUTS THREADS RUNS CPU_MASK SHAPE [SETTING=NUMBER ...]");
  const int threads = std::stoi(argv[4]), runs = std::stoi(argv[5]);
  const bool pinned = pin(std::stoull(argv[6], nullptr, 16));  // first, so that the runtime's threads inherit it
  Input input = input_of(argv[7]);
  const auto engine = make_engine(threads, read_settings({argv + 8, argv + argc}));

  const double before_mb = memory_mb("VmRSS");
  const double load_ms = milliseconds([&] { engine->load(argv[1], input); });

  std::ifstream images(argv[2], std::ios::binary);
  const auto next_image = [&] {
    return bool(images.read(reinterpret_cast<char*>(input.values.data()), input.values.size() * sizeof(float)));
  };
  const auto run = [&] { engine->run(); };
  const bool keeps_outputs = std::string(argv[3]) != "-";
  std::ofstream outputs(keeps_outputs ? argv[3] : "/dev/null", std::ios::binary);

  double first_run_ms = -1;
  while (next_image()) {
    const double elapsed = milliseconds(run);
    if (first_run_ms < 0) first_run_ms = elapsed;
    if (keeps_outputs) engine->write_outputs(outputs);
  }
  require(first_run_ms >= 0, "there are no images");
  require(bool(outputs.flush()), "cannot write the outputs: No space left on device");

  std::string samples;
  for (int left = runs; left > 0; --left) {
    while (!next_image()) {
      images.clear();
      images.seekg(0);
    }
    samples += std::to_string(milliseconds(run)) + (left > 1 ? "," : "");
  }

  std::printf(
      "{\"load_ms\":%f,\"first_run_ms\":%f,\"samples_ms\":[%s],\"memory_before_load_mb\":%f,\"peak_memory_mb\":%f,"
      "\"swapped_mb\":%f,\"threads\":%d,\"pinned\":%s}\n",
      load_ms, first_run_ms, samples.c_str(), before_mb, memory_mb("VmHWM"), memory_mb("VmSwap"), threads,
      pinned ? "true" : "false");
}
