from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from nearkin.simd.random cimport random_below, random_state
from nearkin.simd.vector cimport highest_f32, max_f32

import numpy as np

cdef float NOTICEABLE = 1e-5  # the model's entries are about 1 at most
cdef float ADAPTATION = 0.02  # how much the temperature falls with each move for the worse

cdef struct State:
    float* gains  # followed by zeros, as the gains of a node n_a that owns whatever is free
    float* closed  # for each node of b: 0 if it is free, else -inf
    float* spare
    int64_t* targets
    int64_t* slots  # each node's match; for n_a and the unmatched, the first of those zeros
    int64_t* owners
    int64_t count
    double work  # spent on columns
    double score

# Node i takes `taken`, and the node that it displaces takes `handed`, unless that has no slot.
cdef struct Move:
    Match taken
    Match handed
    float change


cdef inline Match held_by(State* s, int64_t i) noexcept nogil:
    return Match(i, s.targets[i], s.slots[i])


cdef inline void record(Model* m, State* s, Match p) noexcept nogil:
    s.targets[p.i], s.slots[p.i], s.owners[p.a], s.closed[p.a] = p.a, p.slot, p.i, -INFINITY


cdef void add(Model* m, State* s, Match p) noexcept nogil:
    s.score += s.gains[p.slot]
    s.count += 1
    record(m, s, p)
    s.work += add_column(m, s.gains, p, 1)


cdef void drop(Model* m, State* s, int64_t i) noexcept nogil:
    cdef Match p = held_by(s, i)
    if p.a >= 0:
        s.count -= 1
        s.score -= s.gains[p.slot]
        s.targets[i], s.slots[i], s.owners[p.a], s.closed[p.a] = -1, m.size, m.n_a, 0
        s.work += add_column(m, s.gains, p, -1)


cdef void make(Model* m, State* s, Move move) noexcept nogil:
    if m.form == PRODUCT and move.handed.slot >= 0:
        swap_products(m, s.gains, held_by(s, move.taken.i), held_by(s, move.handed.i), s.spare)
        s.score += move.change
        s.work += m.column_work
        record(m, s, move.taken)
        record(m, s, move.handed)
        return
    drop(m, s, move.taken.i)
    if move.taken.a >= 0:
        drop(m, s, s.owners[move.taken.a])
        add(m, s, move.taken)
    if move.handed.slot >= 0:
        add(m, s, move.handed)


cdef inline Move priced(Model* m, State* s, Match taken) noexcept nogil:
    cdef Match mine = held_by(s, taken.i), theirs = held_by(s, s.owners[taken.a])
    cdef Move move = Move(taken, Match(-1, -1, -1), 0)
    cdef Match handed
    cdef float worth
    move.change = s.gains[taken.slot] - s.gains[mine.slot] - s.gains[theirs.slot]
    if mine.a >= 0 and theirs.a >= 0:
        move.change += entry(m, mine, theirs)
        handed = match_of(m, theirs.i, mine.a)
        if handed.slot >= 0:
            worth = s.gains[handed.slot] + entry(m, taken, handed)
            if worth > 0 or not m.partial:
                move.handed = handed
                move.change += worth
    return move


cdef struct Choice:
    Move move
    float appeal  # the move's change plus its luck


cdef inline void consider(
    Model* m, State* s, Choice* choice, Match taken, float luck
) noexcept nogil:
    cdef Move move = priced(m, s, taken)
    if move.change + luck > choice.appeal:
        choice[0] = Choice(move, move.change + luck)


cdef inline void scan_table(
    Model* m, State* s, Choice* choice, int64_t i, float* noise, float temperature, int terms
) noexcept nogil:
    """Price only the moves whose gains, with the most that an exchange adds to them, could win.

    That is the model's ``terms`` outer products, or else twice its highest entry.
    """
    cdef int64_t a = s.targets[i], stride = m.stride, b, j
    cdef float* gains = s.gains
    cdef float* own = gains + i * stride
    cdef float* back = gains + (a if a >= 0 else m.size)
    cdef int64_t step = stride if a >= 0 else 0
    cdef int64_t* owners = s.owners
    cdef int64_t* slots = s.slots
    cdef float* f = row_a(m, 0, i) if terms else NULL
    cdef float* g = row_b(m, 0, a) if terms else NULL
    cdef int64_t next_f = m.n_a * (m.n_a + 1), next_g = m.n_b * stride
    cdef float least = 0 if m.partial else -INFINITY
    cdef float base = gains[slots[i]] - (0 if terms or a < 0 else 2 * m.highest), hope
    cdef float bar = choice.appeal + base
    for b in range(m.n_b):
        j = owners[b]
        hope = own[b] - gains[slots[j]] + temperature * noise[b] + max(back[j * step], least)
        if terms:
            hope += 2 * f[j] * g[b]
        if terms == 2:
            hope += 2 * f[next_f + j] * g[next_g + b]
        if hope > bar and b != a:
            consider(m, s, choice, Match(i, b, i * stride + b), temperature * noise[b])
            bar = choice.appeal + base


cdef inline Choice visit(
    Model* m, State* s, int64_t i, float* noise, float temperature
) noexcept nogil:
    """Return node i's best move, once each has had its luck added."""
    cdef Match none = Match(i, -1, -1)
    cdef Choice choice = Choice(Move(none, none, 0), NOTICEABLE)
    cdef float change = -s.gains[s.slots[i]]
    cdef int64_t slot
    if m.partial and s.targets[i] >= 0 and change + temperature * noise[0] > NOTICEABLE:
        choice = Choice(Move(none, none, change), change + temperature * noise[0])
    noise += 1
    if m.lists:
        for slot in range(m.lists[i], m.lists[i + 1]):
            if slot != s.slots[i]:
                change = temperature * noise[slot - m.lists[i]]
                consider(m, s, &choice, Match(i, m.options[slot], slot), change)
    elif m.form == KERNEL or not m.terms or s.targets[i] < 0:
        scan_table(m, s, &choice, i, noise, temperature, 0)
    elif m.terms == 1:
        scan_table(m, s, &choice, i, noise, temperature, 1)
    else:
        scan_table(m, s, &choice, i, noise, temperature, 2)
    return choice


cdef inline float best_free_gain(Model* m, State* s, int64_t i) noexcept nogil:
    cdef vf32 most = splat_f32(-INFINITY)
    cdef float best = -INFINITY
    cdef int64_t at = 0
    if m.lists:
        for at in range(m.lists[i], m.lists[i + 1]):
            best = max(best, s.gains[at] + s.closed[m.options[at]])
        return best
    while at < m.n_b:
        most = max_f32(most, load_f32(s.gains + i * m.stride + at) + load_f32(s.closed + at))
        at += LANES32
    return highest_f32(most)


cdef inline Match best_free_match(Model* m, State* s, uint64_t* random) noexcept nogil:
    """Return the free candidate with the highest gain. Ties fall at random."""
    cdef float best = -INFINITY, gain
    cdef int64_t i = random_below(random, m.n_a), node = -1, step, first, count, at, a
    for step in range(m.n_a):
        i = i + 1 if i + 1 < m.n_a else 0
        if s.targets[i] < 0:
            gain = best_free_gain(m, s, i)
            if gain > best:
                best, node = gain, i
    if node >= 0:
        first = m.lists[node] if m.lists else node * m.stride
        count = m.lists[node + 1] - first if m.lists else m.n_b
        at = random_below(random, count)
        for step in range(count):
            at = at + 1 if at + 1 < count else 0
            a = m.options[first + at] if m.lists else at
            if s.gains[first + at] + s.closed[a] == best:
                return Match(node, a, first + at)
    return Match(-1, -1, -1)


cdef class Search:
    """One assignment with its gains, and the best that it has been."""

    cdef Model m
    cdef State s
    cdef uint64_t random
    cdef object model, floats, numbers
    cdef int64_t cursor, visits, scans
    cdef public double temperature
    cdef readonly double best_score
    cdef readonly object best

    def __init__(self, model, uint64_t seed, uint64_t trial):
        cdef Model m = model_of(model)
        cdef int64_t gains = len(model.unary), width = m.n_b + LANES32
        self.m, self.model, self.random = m, model, random_state(seed, trial, 0)
        self.floats = np.zeros(gains + width + m.n_a + m.stride + LANES32, np.float32)
        self.numbers = np.empty(2 * (m.n_a + 1) + m.n_b, np.int64)
        self.best = np.full(m.n_a, -1)
        cdef float* floats = f32_data(self.floats)
        cdef int64_t* numbers = i64_data(self.numbers)
        floats += -(<size_t>floats // 4) % LANES32
        self.s = State(
            floats, floats + gains, floats + gains + width,
            numbers, numbers + m.n_a + 1, numbers + 2 * (m.n_a + 1), 0, 0, 0,
        )
        self.clear()
        self.best_score = 0 if m.partial else -INFINITY

    @property
    def work(self):
        growing = self.scans * (self.m.size / 20 + 2 * self.m.n_a)
        return self.s.work + growing + self.visits * self.model.visit_work

    cdef clear(self):
        """Unmatch every node."""
        cdef int64_t at
        memcpy(self.s.gains, f32_data(self.model.unary), len(self.model.unary) * sizeof(float))
        for at in range(self.m.n_a + 1):
            self.s.targets[at], self.s.slots[at] = -1, self.m.size
        for at in range(self.m.n_b):
            self.s.owners[at], self.s.closed[at] = self.m.n_a, 0
        for at in range(self.m.n_b, self.m.n_b + LANES32):
            self.s.closed[at] = -INFINITY
        self.s.count, self.s.score = 0, 0

    cdef inline void keep(self, int64_t* best) noexcept nogil:
        if self.s.score > self.best_score:
            if self.m.partial or self.s.count == min(self.m.n_a, self.m.n_b):
                self.best_score = self.s.score
                memcpy(best, self.s.targets, self.m.n_a * sizeof(int64_t))

    def place(self, targets_, int64_t first, int64_t last):
        """Give some unmatched nodes their targets, which must be free candidates or -1."""
        cdef int64_t* targets = i64_data(targets_)
        cdef int64_t* best = i64_data(self.best)
        cdef int64_t i
        with nogil:
            for i in range(first, last):
                if targets[i] >= 0:
                    add(&self.m, &self.s, match_of(&self.m, i, targets[i]))
            self.keep(best)

    def grow(self, int64_t steps):
        """Add the best free candidate, time and again, after a random one if there is no match.

        Return whether there may be more to add.
        """
        cdef Model* m = &self.m
        cdef int64_t* best = i64_data(self.best)
        cdef int64_t i, at
        cdef Match p
        with nogil:
            if not self.s.count:
                i = random_below(&self.random, m.n_a)
                if not m.lists:
                    add(m, &self.s, match_of(m, i, random_below(&self.random, m.n_b)))
                elif m.lists[i + 1] > m.lists[i]:
                    at = m.lists[i] + random_below(&self.random, m.lists[i + 1] - m.lists[i])
                    add(m, &self.s, Match(i, m.options[at], at))
            while steps:
                p = best_free_match(m, &self.s, &self.random)
                if p.i < 0 or m.partial and self.s.gains[p.slot] < 0:
                    break
                add(m, &self.s, p)
                self.scans += 1
                steps -= 1
            self.keep(best)
        return not steps

    def anneal(self, int64_t visits, double rate, double decay):
        """Visit nodes in turn, and return how many moved.

        The temperature adapts so that a share ``rate`` of visits end in a move for the worse, and
        each visit multiplies ``rate`` by ``decay``. At rate 0, only moves for the better are made.
        """
        cdef Model* m = &self.m
        cdef int64_t* best = i64_data(self.best)
        cdef float* noise = f32_data(self.model.noise)
        cdef int64_t offsets = len(self.model.noise) - m.n_b, moves = 0
        cdef double temperature = self.temperature if rate else 0
        cdef Choice choice
        self.visits += visits
        with nogil:
            while visits:
                self.cursor = self.cursor + 1 if self.cursor + 1 < m.n_a else 0
                choice = visit(
                    m, &self.s, self.cursor, noise + random_below(&self.random, offsets),
                    <float>temperature,
                )
                if choice.appeal > NOTICEABLE:
                    if choice.move.change < -NOTICEABLE:
                        self.keep(best)
                        temperature *= 1 - ADAPTATION
                    make(m, &self.s, choice.move)
                    moves += 1
                temperature = min(temperature * (1 + ADAPTATION * rate), 1e12)
                rate *= decay
                visits -= 1
            self.keep(best)
        if temperature:
            self.temperature = temperature
        return moves
