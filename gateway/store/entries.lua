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

-- The names of an entry and then its ancestors, and whether none of them is missing.
local function chain_of(name)
  local names, seen = {}, {}
  while is_live(name) and not seen[name] and redis.call('EXISTS', entry_key(name)) == 1 do
    names[#names + 1], seen[name] = name, true
    local parent = redis.call('HGET', entry_key(name), 'parent')
    if not parent then return names, true end
    name = owner .. ':' .. parent
  end
  return names, false
end

-- An ancestor is used after its child, and is given at least the child's age.
local function renew(chain)
  local age = 0
  for _, name in ipairs(chain) do
    age = math.max(age, tonumber(redis.call('HGET', entry_key(name), 'age')))
    redis.call('HSET', entry_key(name), 'age', age)
    use(name)
    start_age(name, age)
  end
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

-- The values of these entries, or only their size if that is more than the room.
local function read(names, room)
  local values, size = {}, 0
  for _, name in ipairs(names) do
    if is_live(name) then size = size + redis.call('HSTRLEN', entry_key(name), 'value') end
  end
  if size > room then return size end
  for at, name in ipairs(names) do
    values[at] = is_live(name) and redis.call('HGET', entry_key(name), 'value')
  end
  return values
end

if action == 'get' then -- whether reading renews, the room, and the digests
  local names = {}
  for at = 7, #ARGV do
    local name = owner .. ':' .. ARGV[at]
    names[at - 6] = name
    if ARGV[5] == '1' then renew((chain_of(name))) elseif is_live(name) then use(name) end
  end
  return read(names, tonumber(ARGV[6]))
elseif action == 'chain' then -- the same, with one digest
  local chain = chain_of(owner .. ':' .. ARGV[7])
  renew(chain)
  return read(chain, tonumber(ARGV[6]))
elseif action == 'put' then -- the kind's limit, the age, the parents, each digest, size and value
  local most, age, parents = tonumber(ARGV[5]), ARGV[6], cjson.decode(ARGV[7])
  for at = 8, #ARGV, 3 do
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
  for child, parent in pairs(parents) do
    local key = entry_key(owner .. ':' .. child)
    if redis.call('EXISTS', key) == 1 then redis.call('HSET', key, 'parent', parent) end
  end
  for at = 8, #ARGV, 3 do
    if parents[ARGV[at]] then renew((chain_of(owner .. ':' .. ARGV[at]))) end
  end
  make_room(most)
  for at = 8, #ARGV, 3 do
    if not select(2, chain_of(owner .. ':' .. ARGV[at])) then return 0 end
  end
  return 1
else -- delete: the digest
  local name = owner .. ':' .. ARGV[5]
  return is_live(name) and remove(name)
end
