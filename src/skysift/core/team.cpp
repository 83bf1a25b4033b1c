#include "skysift/core/team.h"

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <cstring>

#include "skysift/core/log.h"
#include "skysift/core/parallel.h"

namespace skysift::team {
namespace {

bool joined = false;
int own_rank = 0;
int team_size = 1;

template <class T>
Json pack(const std::map<std::string, Array<T>>& arrays) {
  Json json = Json::object();
  for (const auto& [name, array] : arrays) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(array.values.data());
    json[name] = {array.shape, Json::binary({bytes, bytes + array.values.size() * sizeof(T)})};
  }
  return json;
}

template <class T>
void unpack(const Json& json, std::map<std::string, Array<T>>& arrays) {
  for (const auto& [name, parts] : json.items()) {
    const auto& bytes = parts[1].get_binary();
    arrays[name] = {parts[0], std::vector<T>(bytes.size() / sizeof(T))};
    std::memcpy(arrays[name].values.data(), bytes.data(), bytes.size());
  }
}

void send(const std::vector<Record>& records) {
  Json json = Json::array();
  for (const Record& record : records) json.push_back({record.header, pack(record.doubles), pack(record.floats)});
  const std::vector<uint8_t> bytes = Json::to_cbor(json);
  MPI_Send(bytes.data(), count(bytes), MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

std::vector<Record> receive(int from) {
  MPI_Status status;
  int length = 0;
  MPI_Probe(from, 0, MPI_COMM_WORLD, &status);
  MPI_Get_count(&status, MPI_BYTE, &length);
  std::vector<uint8_t> bytes(length);
  MPI_Recv(bytes.data(), length, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  std::vector<Record> records;
  for (const Json& parts : Json::from_cbor(bytes)) {
    Record& record = records.emplace_back();
    record.header = parts[0];
    unpack(parts[1], record.doubles);
    unpack(parts[2], record.floats);
  }
  return records;
}

}  // namespace

void join() {
  // Both mpirun and srun --mpi=pmix set this for the processes that they start.
  if (std::getenv("PMIX_RANK") == nullptr) return;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
  MPI_Comm_size(MPI_COMM_WORLD, &team_size);
  joined = true;
}

void leave(int status) {
  if (!joined) return;
  if (status != 0) MPI_Abort(MPI_COMM_WORLD, status);
  MPI_Finalize();
}

int rank() { return own_rank; }
int size() { return team_size; }

void sum(std::span<float> values) {
  if (team_size > 1) MPI_Allreduce(MPI_IN_PLACE, values.data(), count(values), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

double first(double value) {
  if (team_size > 1) MPI_Bcast(&value, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  return value;
}

void share(Index count, const std::function<std::vector<Record>(Index)>& make,
           const std::function<void(Index, std::vector<Record>&)>& take, const std::string& task) {
  const auto batch = static_cast<Index>(first(std::max(16, 4 * threads())));
  Progress progress(task);
  for (Index start = 0; start < count; start += batch * team_size) {
    const Index round = std::min(count - start, batch * team_size);
    std::vector<std::vector<Record>> made((round - own_rank + team_size - 1) / team_size);
    parallel_for(std::ssize(made), [&](Index k) { made[k] = make(start + k * team_size + own_rank); });
    if (own_rank != 0) {
      for (const auto& records : made) send(records);
      continue;
    }
    for (Index k = 0; k < round; ++k) {
      const int maker = static_cast<int>(k % team_size);
      std::vector<Record> records = maker == 0 ? std::move(made[k / team_size]) : receive(maker);
      take(start + k, records);
    }
    progress.update(static_cast<double>(start + round) / static_cast<double>(count));
  }
}

Apart::Apart() : rank_(std::exchange(own_rank, 0)), size_(std::exchange(team_size, 1)) {}

Apart::~Apart() {
  own_rank = rank_;
  team_size = size_;
}

}  // namespace skysift::team
