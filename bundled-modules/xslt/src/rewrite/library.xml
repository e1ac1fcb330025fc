<!-- What every rewritten stylesheet starts with. It is written for the engine, and may use its EXSLT functions. -->

<xsl:output omit-xml-declaration="yes"/>

<xsl:param name="alphabet"/>
<xsl:param name="letters"/>
<xsl:param name="has-namespaces"/>
<xsl:param name="ranks"/>
<xsl:variable name="position" select="1"/>
<xsl:variable name="last" select="1"/>

<xsl:template name="copy-of">
  <xsl:choose>
    <xsl:when test="set:has-same-node(../@*, .)"><a n="{name()}" u="{namespace-uri()}" v="{.}"/></xsl:when>
    <xsl:when test="self::*">
      <d>
        <xsl:if test="$has-namespaces = 'true'"><xsl:for-each select="ancestor::*"><xsl:copy/></xsl:for-each></xsl:if>
        <xsl:copy-of select="."/>
      </d>
    </xsl:when>
    <xsl:when test=".."><xsl:copy-of select="."/></xsl:when>
    <xsl:otherwise><xsl:for-each select="node()"><xsl:call-template name="copy-of"/></xsl:for-each></xsl:otherwise>
  </xsl:choose>
</xsl:template>

<!-- Rounds to as many digits as xsltproc prints. A number that is short already is left as it is. -->
<xsl:template name="number">
  <xsl:param name="n"/>
  <xsl:variable name="size" select="math:abs($n)"/>
  <xsl:variable name="whole" select="floor($size)"/>
  <xsl:choose>
    <xsl:when test="$size > $whole and $size > '1e-200' and string-length($size) > 16">
      <xsl:variable name="zeros" select="($size &lt; 1) * floor(-math:log($size) div math:log(10))"/>
      <xsl:variable name="scale" select="concat('1e', 15 + $zeros - ($size >= 10) * string-length($whole))"/>
      <xsl:variable name="fraction" select="round(($size - $whole) * $scale) div $scale"/>
      <xsl:value-of select="concat(substring('-', 1, $n &lt; 0), $whole + floor($fraction), substring($fraction, 2))"/>
    </xsl:when>
    <xsl:otherwise><xsl:value-of select="$n"/></xsl:otherwise>
  </xsl:choose>
</xsl:template>

<xsl:template name="format-number">
  <xsl:param name="n"/>
  <xsl:param name="factor"/>
  <xsl:param name="least-whole"/>
  <xsl:param name="least-places"/>
  <xsl:param name="places"/>
  <xsl:param name="group"/>
  <xsl:param name="point"/>
  <xsl:param name="comma"/>
  <xsl:param name="prefix"/>
  <xsl:param name="suffix"/>
  <xsl:param name="minus-prefix"/>
  <xsl:param name="minus-suffix"/>
  <xsl:param name="nan"/>
  <xsl:choose>
    <xsl:when test="string($n) = 'NaN'"><xsl:value-of select="$nan"/></xsl:when>
    <xsl:when test="contains($n, 'Infinity')"><xsl:value-of select="$n"/></xsl:when>
    <xsl:otherwise>
      <xsl:variable name="units" select="floor(concat('1e', $places) * (math:abs($n) * $factor) + 0.5)"/>
      <xsl:variable name="significant" select="substring($units, 1 div number($units > 0))"/>
      <xsl:variable name="digits"
                    select="concat(str:padding($least-whole + $places - string-length($significant), '0'), $significant)"/>
      <xsl:variable name="split" select="string-length($digits) - $places"/>
      <xsl:variable name="optional" select="substring($digits, $split + $least-places + 1)"/>
      <!-- Read as a fraction, the optional digits lose the zeros at their end. -->
      <xsl:variable name="fraction" select="concat(substring($digits, $split + 1, $least-places),
                                                   substring(number(concat('0.', $optional)), 3))"/>
      <xsl:value-of select="concat(substring($prefix, 1 div number($n >= 0)), substring($minus-prefix, 1 div number($n &lt; 0)))"/>
      <xsl:call-template name="groups">
        <xsl:with-param name="digits" select="substring($digits, 1, $split)"/>
        <xsl:with-param name="group" select="$group"/>
        <xsl:with-param name="comma" select="$comma"/>
      </xsl:call-template>
      <xsl:if test="$fraction"><xsl:value-of select="concat($point, $fraction)"/></xsl:if>
      <xsl:value-of select="concat(substring($suffix, 1 div number($n >= 0)), substring($minus-suffix, 1 div number($n &lt; 0)))"/>
    </xsl:otherwise>
  </xsl:choose>
</xsl:template>

<xsl:template name="groups">
  <xsl:param name="digits"/>
  <xsl:param name="group"/>
  <xsl:param name="comma"/>
  <xsl:variable name="before" select="($group > 0) * (string-length($digits) - $group)"/>
  <xsl:if test="$before > 0">
    <xsl:call-template name="groups">
      <xsl:with-param name="digits" select="substring($digits, 1, $before)"/>
      <xsl:with-param name="group" select="$group"/>
      <xsl:with-param name="comma" select="$comma"/>
    </xsl:call-template>
    <xsl:value-of select="$comma"/>
  </xsl:if>
  <xsl:value-of select="substring($digits, $before + 1)"/>
</xsl:template>
