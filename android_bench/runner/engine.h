// What the harness in runner.cpp needs of a runtime. Each program is that harness and one engine.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

struct Input {
  std::vector<int64_t> shape;
  std::vector<float> values;  // the harness writes each image here before it calls `run`
};

class Engine {
 public:
  virtual ~Engine() = default;
  virtual void load(const char* path, Input& input) = 0;
  virtual void run() = 0;
  virtual void write_outputs(std::ostream& file) = 0;  // of the last run, which must all be float32
};

using Settings = std::map<std::string, int>;

// With the runtime's library loaded and set up, so that `load` adds only what belongs to the model.
std::unique_ptr<Engine> make_engine(int threads, Settings settings);

// Prints the failure and exits, unless the condition holds.
void require(bool condition, const std::string& failure);
