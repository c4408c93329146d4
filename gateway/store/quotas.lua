-- Writes bookings if no counter is at its limit, or reads counters. bookings.py has the rules.
-- ARGV: the keys' prefix, the time, three durations, then as JSON the bookings and the limits.
-- Amounts are strings, as Lua's JSON keeps only 14 digits of a number.
local prefix, now = ARGV[1], tonumber(ARGV[2])
local lease_seconds, lapsed_seconds, settled_seconds = ARGV[3], ARGV[4], ARGV[5]
local bookings, limits = cjson.decode(ARGV[6]), cjson.decode(ARGV[7])
local leases, SETTLED = prefix .. 'leases', 'settled'
local COUNTER, EXPIRES, SPENT, HELD, IF_LAPSED = 1, 2, 3, 4, 5 -- the fields of a line

local function booking_key(id) return prefix .. 'booking:' .. id end
local function counter_key(name) return prefix .. 'counter:' .. name end

local function add(lines, sign)
  for _, line in ipairs(lines) do
    local key, seconds = counter_key(line[COUNTER]), math.ceil(line[EXPIRES] - now)
    for field, amount in pairs({ spent = line[SPENT], held = line[HELD] }) do
      if seconds > 0 and amount ~= '0' then
        -- It goes below 0 only if someone has deleted the counter.
        if redis.call('HINCRBY', key, field, sign .. amount) < 0 then
          redis.call('HSET', key, field, 0)
        end
        redis.call('EXPIRE', key, seconds)
      end
    end
  end
end

local function write(id, lines, state)
  local old = redis.call('GET', booking_key(id))
  if old == SETTLED then return end
  if old then add(cjson.decode(old), '-') end
  add(lines, '')
  if state == SETTLED then
    redis.call('SET', booking_key(id), SETTLED, 'EX', settled_seconds)
  else
    redis.call('SET', booking_key(id), cjson.encode(lines), 'EX', lapsed_seconds)
  end
  if state == 'open' then
    redis.call('PERSIST', booking_key(id)) -- it is needed to free what it holds, however late
    redis.call('ZADD', leases, now + lease_seconds, id)
  else
    redis.call('ZREM', leases, id)
  end
end

for _, id in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now)) do
  local lines = cjson.decode(redis.call('GET', booking_key(id)) or '[]')
  for _, line in ipairs(lines) do
    line[SPENT], line[HELD] = line[IF_LAPSED], '0'
  end
  write(id, lines, 'lapsed')
end

local levels, is_full = {}, false
for at, limit in ipairs(limits) do
  local sums = redis.call('HMGET', counter_key(limit[1]), 'spent', 'held')
  levels[at] = { sums[1] or '0', sums[2] or '0' }
  is_full = is_full or levels[at][1] + levels[at][2] >= tonumber(limit[2])
end
if #bookings == 0 or (is_full and redis.call('EXISTS', booking_key(bookings[1][1])) == 0) then
  return levels
end
for _, booking in ipairs(bookings) do
  write(unpack(booking))
end
