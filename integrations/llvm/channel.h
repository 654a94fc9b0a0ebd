// A socket to the engine. A message is its length in eight bytes, then that many bytes. The
// engine's are JSON, and one may carry another socket.

#pragma once

#include "llvm/Support/Errno.h"
#include "llvm/Support/JSON.h"

#include <cstring>
#include <sys/socket.h>
#include <unistd.h>

namespace wavelog {
using namespace llvm;

/// One message from the engine.
struct Order {
  json::Object Fields;
  int Socket = -1;

  StringRef text(StringRef Key) const { return Fields.getString(Key).value_or(""); }
  bool is(StringRef Verb) const { return text("do") == Verb; }
};

struct Channel {
  int Socket;

  /// A peer that has gone shows at the next `receive`.
  void send(StringRef Payload) const {
    uint64_t Length = Payload.size();
    std::string Message = std::string(reinterpret_cast<char *>(&Length), sizeof Length) += Payload;
    for (StringRef Rest = Message; !Rest.empty();) {
      ssize_t Sent =
          sys::RetryAfterSignal(-1, ::send, Socket, Rest.data(), Rest.size(), MSG_NOSIGNAL);
      if (Sent < 0)
        return;
      Rest = Rest.drop_front(Sent);
    }
  }

  /// Gives nothing once the engine has gone.
  std::optional<Order> receive() const {
    Order Result;
    uint64_t Length;
    if (!read(reinterpret_cast<char *>(&Length), sizeof Length, Result.Socket))
      return std::nullopt;
    std::string Payload(Length, '\0');
    if (!read(Payload.data(), Length, Result.Socket))
      return std::nullopt;
    std::optional<json::Value> Value = expectedToOptional(json::parse(Payload));
    if (!Value || !Value->getAsObject())
      return std::nullopt;
    Result.Fields = std::move(*Value->getAsObject());
    return Result;
  }

private:
  bool read(char *Into, size_t Length, int &Carried) const {
    for (iovec Rest{Into, Length}; Rest.iov_len > 0;) {
      alignas(cmsghdr) char Control[CMSG_SPACE(sizeof(int))];
      msghdr Header{nullptr, 0, &Rest, 1, Control, sizeof Control, 0};
      ssize_t Read = sys::RetryAfterSignal(-1, ::recvmsg, Socket, &Header, MSG_CMSG_CLOEXEC);
      if (Read <= 0)
        return false;
      if (cmsghdr *Rights = CMSG_FIRSTHDR(&Header))
        std::memcpy(&Carried, CMSG_DATA(Rights), sizeof(int));
      Rest = {static_cast<char *>(Rest.iov_base) + Read, Rest.iov_len - Read};
    }
    return true;
  }
};

/// The items of a list that may be left out.
inline ArrayRef<json::Value> items(const json::Object &Object, StringRef Key) {
  const json::Array *List = Object.getArray(Key);
  return List ? ArrayRef(List->data(), List->size()) : ArrayRef<json::Value>();
}

} // namespace wavelog
