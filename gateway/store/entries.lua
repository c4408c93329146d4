-- Gets, puts or deletes one owner's entries of one kind. An entry's name is OWNER:DIGEST.
-- ARGV: the keys' prefix, the time, the action, the owner, and then the action's own.
local prefix, now, action, owner = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]
local expiries, sizes, owners = prefix .. 'expiries', prefix .. 'sizes', prefix .. 'owners'
local total = prefix .. 'total'

local function owner_of(name) return string.match(name, '^[^:]*') end
local function entry_key(name) return prefix .. 'entry:' .. name end
local function uses_key(of) return prefix .. 'uses:' .. of end

local function count(name, size)
  redis.call('INCRBY', total, size)
  if tonumber(redis.call('ZINCRBY', owners, size, owner_of(name))) <= 0 then
    redis.call('ZREM', owners, owner_of(name))
  end
end

local function remove(name)
  local size = redis.call('HGET', sizes, name)
  if size then count(name, -size) end
  redis.call('HDEL', sizes, name)
  redis.call('ZREM', expiries, name)
  redis.call('ZREM', uses_key(owner_of(name)), name)
  return redis.call('DEL', entry_key(name))
end

local function use(name)
  redis.call('ZADD', uses_key(owner), redis.call('INCR', prefix .. 'use'), name)
end

-- The entry itself expires too, so that no prompt outlasts its age when no gateway is running.
local function start_age(name, age)
  redis.call('ZADD', expiries, now + age, name)
  redis.call('PEXPIRE', entry_key(name), math.ceil(age * 1000))
end

local function is_live(name)
  return tonumber(redis.call('ZSCORE', expiries, name) or 0) > now
end

local function make_room(most)
  for _, name in ipairs(redis.call('ZRANGEBYSCORE', expiries, '-inf', now, 'LIMIT', 0, 1000)) do
    remove(name)
  end
  while tonumber(redis.call('GET', total) or 0) > most do
    local largest = redis.call('ZRANGE', owners, -1, -1)[1]
    if not largest then return redis.call('DEL', total) end
    local oldest = redis.call('ZRANGE', uses_key(largest), 0, 0)[1]
    if oldest then remove(oldest) else redis.call('ZREM', owners, largest) end
  end
end

if action == 'get' then -- whether reading renews, and the digests
  local values = {}
  for at = 6, #ARGV do
    local name = owner .. ':' .. ARGV[at]
    local entry = is_live(name) and redis.call('HMGET', entry_key(name), 'value', 'age') or {}
    values[at - 5] = entry[1] or false
    if entry[1] then
      use(name)
      if ARGV[5] == '1' then start_age(name, entry[2]) end
    end
  end
  return values
elseif action == 'put' then -- the kind's limit, the age, and each entry's digest, size and value
  local most, age = tonumber(ARGV[5]), ARGV[6]
  for at = 7, #ARGV, 3 do
    local name, size = owner .. ':' .. ARGV[at], tonumber(ARGV[at + 1])
    remove(name)
    if size <= most then
      redis.call('HSET', entry_key(name), 'value', ARGV[at + 2], 'age', age)
      redis.call('HSET', sizes, name, size)
      count(name, size)
      use(name)
      start_age(name, age)
    end
  end
  make_room(most)
else -- delete: the digest
  local name = owner .. ':' .. ARGV[5]
  return is_live(name) and remove(name)
end
