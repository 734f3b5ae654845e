# Sweeps of messages; passing.py describes their storage.

cdef struct Mail:
    double* messages
    int64_t* slots
    int32_t* order
    int32_t* ranks
    double* room


cdef Mail _mail_of(passing) except *:
    return Mail(
        f64_data(passing.messages), i64_data(passing.slots), i32_data(passing.order),
        i32_data(passing.ranks), f64_data(passing.room)
    )


cdef inline void _gather(Network* net, Mail* mail, int64_t node, double* belief) noexcept nogil:
    cdef int64_t size = size_of(net, node), at
    memcpy(belief, net.unary + net.places[node], size * sizeof(double))
    for at in range(net.first[node], net.first[node + 1]):
        add(belief, mail.messages + mail.slots[net.halves[at]], size)


cdef inline double _record(
    double* kept, const double* belief, int64_t size, double scale, double residual
) noexcept nogil:
    """Keep a belief, and raise the residual to its largest relative change."""
    cdef int64_t at
    cdef double change, extent
    for at in range(size):
        change = fabs(belief[at] - kept[at])
        extent = scale + belief[at]
        if change > residual * extent:
            residual = change / extent
        kept[at] = belief[at]
    return residual


def sweep(network, passing, bint backward, shares, beliefs):
    """Visit each node, and send to the neighbours still to come.

    Return the sum of what normalising took off, and the residual if `beliefs` are kept.
    """
    cdef Network net = network_of(network)
    cdef Mail mail = _mail_of(passing)
    cdef double* share = f64_data(shares)
    cdef double* kept = f64_data(beliefs)
    cdef double damping = passing.damping, scale = network.scale if kept else 0
    cdef double taken = 0, residual = 0
    cdef bint summing = passing.summing
    cdef double* belief = mail.room
    cdef double* cavity = belief + net.widest
    cdef double* fresh = cavity + net.widest
    cdef double* slot
    cdef double* out
    cdef int64_t step, node, other, at, half, size, label
    with nogil:
        for step in range(net.node_count):
            node = mail.order[net.node_count - 1 - step if backward else step]
            size = size_of(&net, node)
            _gather(&net, &mail, node, belief)
            taken += normalize(belief, size)
            if kept:
                residual = _record(kept + net.places[node], belief, size, scale, residual)
            for at in range(net.first[node], net.first[node + 1]):
                half = net.halves[at]
                other = net.ends[half ^ 1]
                if (mail.ranks[other] < mail.ranks[node]) != backward:
                    continue
                take_out(
                    cavity, share[node] if share else 1, belief,
                    mail.messages + mail.slots[half], size
                )
                slot = mail.messages + mail.slots[half ^ 1]
                out = fresh if damping else slot
                if summing:
                    send_sum(&net, half, cavity, out, fresh + net.widest)
                else:
                    send_min(&net, half, cavity, out, fresh + net.widest)
                taken += normalize(out, size_of(&net, other))
                if damping:
                    for label in range(size_of(&net, other)):
                        slot[label] = damping * slot[label] + (1 - damping) * fresh[label]
                spend(&net, work_of(&net, half) << 2 * summing)
    return taken, residual


def decode(network, passing, labels):
    """After a backward sweep, label each node given those before it and the others' messages."""
    cdef Network net = network_of(network)
    cdef Mail mail = _mail_of(passing)
    cdef int32_t* label = i32_data(labels)
    cdef double* belief = mail.room
    cdef int64_t step, node, other, at, half, size
    with nogil:
        for step in range(net.node_count):
            node = mail.order[step]
            size = size_of(&net, node)
            memcpy(belief, net.unary + net.places[node], size * sizeof(double))
            for at in range(net.first[node], net.first[node + 1]):
                half = net.halves[at]
                other = net.ends[half ^ 1]
                if mail.ranks[other] < step:
                    add_row(&net, half ^ 1, label[other], belief)
                else:
                    add(belief, mail.messages + mail.slots[half], size)
                spend(&net, 10 + 2 * size)
            label[node] = place_of_lowest(belief, size)
